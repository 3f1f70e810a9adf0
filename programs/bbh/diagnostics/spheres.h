// Integrals over the extraction spheres: the modes of r Ψ4, and the ADM mass and momenta.
//
// Only the northern half is sampled, on N Gauss-Legendre latitudes of 4N points each. Latitudes are
// dealt out to the ranks, and added up in a fixed order.
#pragma once

#include <complex>

#include "bbh/diagnostics/harmonics.h"
#include "bbh/evolution.h"

namespace tilewright::bbh {

// The mirror symmetry makes the other components zero.
struct SphereIntegrals {
  double M = 0, P_x = 0, P_y = 0, J_z = 0;
  std::vector<std::complex<double>> modes;  // by mode_index()
};

class Spheres {
 public:
  explicit Spheres(const Case& setup);

  // One for each radius. Collective.
  std::vector<SphereIntegrals> measure(const Spacetime& spacetime, const Workers& workers) const;

 private:
  // Of all rings, by radius and then by latitude: [ring][sums_per_ring].
  std::vector<double> ring_sums(const Spacetime& spacetime, const Workers& workers) const;

  const Case& setup_;
  std::vector<Latitude> latitudes_;
  std::vector<double> north_, south_;  // harmonics, [latitude][mode]
};

}  // namespace tilewright::bbh
