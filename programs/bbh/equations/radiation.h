// What is measured on spheres far from the holes: the Weyl scalar Ψ4, and the ADM integrands.
#pragma once

#include <cmath>
#include <numbers>

#include "bbh/equations/constraints.h"

namespace tilewright::bbh {

// Ψ4. Device code cannot use std::complex.
struct Weyl {
  double real, imaginary;
};

// With v, p and q orthonormal in the physical metric, from the directions of r, φ and θ:
//
//   T_ijk = E_ijk + γ_ij ∂_k K / 3            k_ij = A_ij + γ_ij K / 3
//   U_ij  = R_ij - [k_il γ^lm k_mj - K k_ij + v^k (T_ijk - ½ T_ikj - ½ T_jki)] / χ
//   Ψ4    = -½ U_ij (p^i p^j - q^i q^j) - i U_ij p^i q^j
//
// R_ij and the connection in E are those of `slice`, which need not be the geometry of `y`.
TILEWRIGHT_POINTWISE Weyl psi4(const Fields<double>& y, const Fields<Jet<double>>& u,
                               const Geometry<double>& slice, const Point& x) {
  const Symmetric<double> g_dd = y.gamma, g_uu = inverse(g_dd);
  const double chi = y.chi, K = y.K;

  Point triad[] = {
      g_uu * x, {-x(1), x(0), 0}, {x(0) * x(2), x(1) * x(2), -x(0) * x(0) - x(1) * x(1)}};
  for (int a = 0; a < 3; ++a) {
    Point& e = triad[a];
    for (int b = 0; b < a; ++b) {
      const double overlap = dot(triad[b], g_dd * e) / chi;
      e = vector([&](int i) { return e(i) - overlap * triad[b](i); });
    }
    const double length = std::sqrt(dot(e, g_dd * e) / chi);
    e = vector([&](int i) { return e(i) / length; });
  }
  const Point &v = triad[0], &p = triad[1], &q = triad[2];

  const Vector<Symmetric<double>> E = curvature_gradient(y, u, slice);
  const auto T = [&](int i, int j, int k) { return E(k)(i, j) + g_dd(i, j) * u.K.d(k) / 3; };
  const auto k_dd = symmetric([&](int i, int j) { return y.A(i, j) + g_dd(i, j) * K / 3; });
  const Matrix<double> k_ud = g_uu * k_dd;
  const auto U = symmetric([&](int i, int j) {
    const double squared = sum([&](int l) { return k_dd(i, l) * k_ud(l, j); });
    const double curl =
        sum([&](int k) { return v(k) * (T(i, j, k) - (T(i, k, j) + T(j, k, i)) / 2); });
    return slice.R_dd(i, j) - (squared - K * k_dd(i, j) + curl) / chi;
  });
  return {(dot(q, U * q) - dot(p, U * p)) / 2, -dot(p, U * q)};
}

// V^i, whose flux is the mass.
TILEWRIGHT_POINTWISE Point mass_flux(const Fields<double>& y, const Fields<Jet<double>>& u) {
  const Point gradient = inverse(y.gamma) * u.chi.d;
  const double scale = 0.25 * std::pow(y.chi, -1.25);
  return vector(
      [&](int i) { return (y.Gamma(i) / 8 + scale * gradient(i)) / (2 * std::numbers::pi); });
}

}  // namespace tilewright::bbh
