// Puncture initial data (Brandt and Brügmann, PRL 78, 3606). The metric is ψ⁴ δ_ij and K = 0, with
//
//   ψ = 1 + m1 / 2r1 + m2 / 2r2 + u,      Δu + ⅛ Â_ij Â_ij ψ⁻⁷ = 0,      u → 0 at infinity.
//
// The bare masses m1 and m2 are adjusted until the punctures have the ADM masses that were asked
// for.
#pragma once

#include "bbh/equations/fields.h"
#include "bbh/initial_data/binary.h"
#include "bbh/initial_data/spectral.h"

namespace tilewright::bbh {

class Punctures {
 public:
  // Solves for u. Throws Failure if the iteration diverges.
  Punctures(const Binary& binary, const Context& context);

  std::array<double, 2> bare_masses{}, masses{};
  double adm_mass = 0;
  int newton_steps = 0;
  SpectralGrid grid;
  Nodal v;

  // (A, B, φ) of a point in the frame of the evolution.
  Point coordinates(const Point& x) const;
  // As grids store them. `x` must not be a puncture, as no cell's centre is.
  Fields<double> fields_at(const Point& x) const;

 private:
  Binary handed_;  // with the bare masses, and all as the reference's evolution receives it
  std::array<Point, 2> positions_;
  double centre_, half_separation_;  // for coordinates() alone
};

}  // namespace tilewright::bbh
