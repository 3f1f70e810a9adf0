// The BSSN equations in vacuum, with 1 + log slicing and the Γ-driver shift (van Meter, Baker,
// Koppitz and Choi, PRD 73, 124011). For each field, ∂_t f = S(f) + advection + dissipation:
//
//   S(χ)    = ⅔ χ (α K - d)
//   S(γ_ij) = -2 α A_ij + W(γ)_ij
//   S(K)    = -N + α (Q + K² / 3)
//   S(A_ij) = χ (α R_ij - N_ij) + γ_ij [N + α (⅔ K² - Q)] / 3 + α (K A_ij - 2 A_ik A^k_j) + W(A)_ij
//   S(Γ^i)  = -2 A^ij ∂_j α + 2α [Γ^i_jk A^jk - 3 A^ij ∂_j χ / 2χ - ⅔ γ^ij ∂_j K]
//             + ⅔ G^i d - G^j ∂_j β^i + ⅓ γ^ij ∂_j d + γ^jk ∂_j ∂_k β^i
//   S(α)    = -2 α K          S(β^i) = ¾ B^i          S(B^i) = S(Γ^i) - η B^i
//
//   N_ij = D_i D_j α      N = χ γ^ij N_ij      Q = A_ij A^ij      d = ∂_k β^k
//   W(T)_ij = T_ik ∂_j β^k + T_jk ∂_i β^k - ⅔ T_ij d
//
// In S(A) the Hamiltonian constraint has replaced the trace of R_ij.
#pragma once

#include "bbh/equations/geometry.h"
#include "bbh/equations/number.h"

namespace tilewright::bbh {

template <class Real>
TILEWRIGHT_POINTWISE Fields<Real> sources(const Fields<Real>& y, const Fields<Jet<Real>>& u,
                                          double eta) {
  constexpr double kThird = 1.0 / 3, kTwoThirds = 2.0 / 3;
  const Geometry<Real> slice(y, u);
  const Symmetric<Real>&g_dd = slice.g_dd, &g_uu = slice.g_uu;
  const Real chi = y.chi, K = y.K, alpha = y.alpha;

  const Symmetric<Real> A_dd = y.A;
  const Matrix<Real> A_ud = g_uu * A_dd;
  const auto A_uu =
      symmetric([&](int i, int j) { return sum([&](int k) { return A_ud(i, k) * g_uu(k, j); }); });
  const Real Q = dot(A_uu, A_dd);

  const Symmetric<Real> N_dd = slice.physical_hessian(u.alpha);
  const Real N = chi * dot(g_uu, N_dd);

  const Real d = sum([&](int k) { return u.beta(k).d(k); });
  const auto W = [&](const Symmetric<Real>& t, int i, int j) {
    const auto dragged = [&](int a, int b) {
      return sum([&](int k) { return t(a, k) * u.beta(k).d(b); });
    };
    return dragged(i, j) + dragged(j, i) - kTwoThirds * d * t(i, j);
  };

  Fields<Real> S;
  S.chi = kTwoThirds * chi * (alpha * K - d);
  S.gamma = symmetric([&](int i, int j) { return W(g_dd, i, j) - 2 * alpha * A_dd(i, j); });
  S.K = alpha * (Q + kThird * K * K) - N;

  const Real trace = kThird * (N + alpha * (kTwoThirds * K * K - Q));
  S.A = symmetric([&](int i, int j) {
    const Real squared = sum([&](int k) { return A_dd(i, k) * A_ud(k, j); });
    return W(A_dd, i, j) + chi * (alpha * slice.R_dd(i, j) - N_dd(i, j)) + g_dd(i, j) * trace +
           alpha * (K * A_dd(i, j) - 2 * squared);
  });

  // The terms of S(Γ^i) that A^ij raises, and those that γ^ij does.
  const Vector<Real> by_A =
      A_uu * vector([&](int j) { return u.alpha.d(j) + 3 * alpha * slice.w_d(j); });
  const Vector<Real> by_g =
      g_uu * vector([&](int j) {
        return sum([&](int k) { return u.beta(k).dd(j, k); }) - 4 * alpha * u.K.d(j);
      });
  S.Gamma = vector([&](int i) {
    return dot(g_uu, u.beta(i).dd) + 2 * (alpha * dot(slice.Gamma_udd(i), A_uu) - by_A(i)) +
           kThird * by_g(i) + kTwoThirds * d * slice.G_u(i) - dot(slice.G_u, u.beta(i).d);
  });

  S.alpha = -2 * alpha * K;
  S.beta = vector([&](int i) { return 0.75 * y.B(i); });
  S.B = vector([&](int i) { return S.Gamma(i) - eta * y.B(i); });
  return S;
}

// ∂_t of every field.
template <class Real>
TILEWRIGHT_POINTWISE Fields<Real> rates(const Fields<Real>& y, const Fields<Jet<Real>>& u,
                                        double eta) {
  Fields<Real> rate = sources(y, u, eta);
  TILEWRIGHT_UNROLL(24)
  for (int f = 0; f < kFields; ++f) rate[f] += u[f].transport;
  return rate;
}

// Restores det γ = 1 and γ^ij A_ij = 0. `gamma` is as stored, less the flat metric.
template <class Real>
TILEWRIGHT_POINTWISE void project(Symmetric<Real>& gamma, Symmetric<Real>& curvature) {
  const auto g = symmetric([&](int i, int j) { return i == j ? gamma(i, j) + 1 : gamma(i, j); });
  const Real scale = inverse_cube_root(determinant(g));
  // γ_ij γ^lm does not change with the scale, and 1 / det γ is its cube.
  const Real mean = dot(cofactors(g), curvature) * (1.0 / 3) * (scale * scale * scale);
  gamma = symmetric([&](int i, int j) { return i == j ? scale * g(i, j) - 1 : scale * g(i, j); });
  curvature = symmetric([&](int i, int j) { return curvature(i, j) - mean * g(i, j); });
}

}  // namespace tilewright::bbh
