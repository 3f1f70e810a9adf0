// Two black holes at t = 0. They lie on the y axis, hole 1 at y > 0, around their centre of mass.
#pragma once

#include <array>

#include "bbh/equations/tensor.h"

namespace tilewright::bbh {

struct Binary {
  std::array<double, 2> masses;  // the ADM mass of each puncture
  double separation;
  std::array<Point, 2> momenta, spins;
  std::array<int, 3> spectral_grid;  // nodes in A, B and φ

  double total_mass() const { return masses[0] + masses[1]; }
};

// The reference passes numbers between its programs as text, and its trajectories show that.
double to_digits(double x, int significant_digits);
inline constexpr int kHandedDigits = 10;

std::array<Point, 2> initial_positions(const Binary& binary);

// The Bowen-York curvature Â_ij of both holes, at `offsets` from them.
Symmetric<double> bowen_york(const Binary& binary, const std::array<Point, 2>& offsets);

// Hole 1's momentum on a counter-clockwise orbit that shrinks by radiation alone.
Point quasi_circular_momentum(const Binary& binary);

// The angular frequency of such an orbit, to a few per cent.
double orbital_frequency(const Binary& binary);

}  // namespace tilewright::bbh
