#include "bbh/initial_data/binary.h"

#include <charconv>
#include <cmath>
#include <numbers>

namespace tilewright::bbh {

double to_digits(double x, int significant_digits) {
  char text[32];
  const auto [end, error] =
      std::to_chars(text, std::end(text), x, std::chars_format::general, significant_digits);
  std::from_chars(text, end, x);
  return x;
}

std::array<Point, 2> initial_positions(const Binary& binary) {
  const double scale = binary.separation / binary.total_mass();
  return {Point{0, to_digits(scale * binary.masses[1], kHandedDigits), 0},
          Point{0, to_digits(-scale * binary.masses[0], kHandedDigits), 0}};
}

// Bowen and York, PRD 21, 2047. With n the unit vector from a hole and c = S × n, it adds
//   3 / 2r² [P_i n_j + P_j n_i - (δ_ij - n_i n_j) P·n] + 3 / r³ [c_i n_j + c_j n_i].
Symmetric<double> bowen_york(const Binary& binary, const std::array<Point, 2>& offsets) {
  Symmetric<double> A{};
  for (int hole = 0; hole < 2; ++hole) {
    const Point &P = binary.momenta[hole], &S = binary.spins[hole];
    const double r = std::sqrt(dot(offsets[hole], offsets[hole]));
    const Point n = vector([&](int i) { return offsets[hole](i) / r; });
    const Point c = vector(
        [&](int i) { return S((i + 1) % 3) * n((i + 2) % 3) - S((i + 2) % 3) * n((i + 1) % 3); });
    A = symmetric([&](int i, int j) {
      const double across = (i == j ? 1 : 0) - n(i) * n(j);
      return A(i, j) + 1.5 / (r * r) * (P(i) * n(j) + P(j) * n(i) - across * dot(P, n)) +
             3 / (r * r * r) * (c(i) * n(j) + c(j) * n(i));
    });
  }
  return A;
}

// The tangential part is the post-Newtonian series in ADM-TT gauge to third order, with the leading
// spin-orbit term. The radial part is the quadrupole formula's.
Point quasi_circular_momentum(const Binary& binary) {
  constexpr double kPiSquared = std::numbers::pi * std::numbers::pi;
  const auto [m1, m2] = binary.masses;
  const double M = m1 + m2, mu = m1 * m2 / M, nu = mu / M, x = M / binary.separation;
  const double spin =
      ((4 + 3 * m2 / m1) * binary.spins[0](2) + (4 + 3 * m1 / m2) * binary.spins[1](2)) / (M * M);
  const double series = 1 + 2 * x - 0.75 * spin * x * std::sqrt(x) + (42 - 43 * nu) / 16 * x * x +
                        (480 + (163 * kPiSquared - 4556) * nu + 104 * nu * nu) / 128 * x * x * x;
  return {-mu * std::sqrt(x) * series, -64.0 / 5 * mu * nu * x * x * x, 0};
}

// Kepler's law, at the areal radius that an isotropic one of `separation` roughly has.
double orbital_frequency(const Binary& binary) {
  return std::sqrt(binary.total_mass() / std::pow(binary.separation + binary.total_mass(), 3));
}

}  // namespace tilewright::bbh
