// The connection and the Ricci tensor of a slice (Baumgarte and Shapiro, PRD 59, 024007).
//
//   Γ_kij = ½ (∂_i γ_kj + ∂_j γ_ki - ∂_k γ_ij)      Γ^k_ij = γ^kl Γ_lij      G^k = γ^ij Γ^k_ij
//   C_ij  = ∂_i ∂_j χ - Γ^k_ij ∂_k χ
//   R_ij  = -½ γ^lm ∂_l ∂_m γ_ij + γ_k(i ∂_j) Γ^k + G^k Γ_(ij)k
//           + γ^lm (Γ^k_li Γ_jkm + Γ^k_lj Γ_ikm + Γ^k_im Γ_klj)
//           + [C_ij - ∂_i χ ∂_j χ / 2χ + γ_ij γ^lm (C_lm - 3 ∂_l χ ∂_m χ / 2χ)] / 2χ
//
// Indices move with γ. Γ^k is the evolved field, and G^k stands in for it where it is not
// differentiated. A suffix gives the positions of a tensor's indices: _udd is Γ^k_ij.
// Here and in the other equations, `y` holds the values of the fields and `u` their derivatives.
#pragma once

#include "bbh/equations/fields.h"

namespace tilewright::bbh {

template <class Real>
struct Geometry {
  Symmetric<Real> g_dd, g_uu;
  Real half_over_chi;
  Vector<Real> w_d, w_u;  // ∂_i χ / 2χ
  Vector<Symmetric<Real>> Gamma_ddd, Gamma_udd;
  Vector<Real> G_u;
  Symmetric<Real> R_dd;  // of the physical metric

  TILEWRIGHT_POINTWISE Geometry(const Fields<Real>& y, const Fields<Jet<Real>>& u)
      : g_dd(y.gamma), g_uu(inverse(g_dd)), half_over_chi(0.5 / y.chi) {
    w_d = vector([&](int i) { return half_over_chi * u.chi.d(i); });
    w_u = g_uu * w_d;
    Gamma_ddd = vector([&](int k) {
      return symmetric([&](int i, int j) {
        if (k == i || k == j) return 0.5 * u.gamma(k, k).d(i + j - k);  // two terms cancel
        return 0.5 * (u.gamma(k, j).d(i) + u.gamma(k, i).d(j) - u.gamma(i, j).d(k));
      });
    });
    Gamma_udd = vector([&](int k) {
      return symmetric([&](int i, int j) {
        return sum([&](int l) { return g_uu(k, l) * Gamma_ddd(l)(i, j); });
      });
    });
    const auto Gamma_uud = vector([&](int k) { return g_uu * Gamma_udd(k); });
    G_u = vector([&](int k) { return sum([&](int i) { return Gamma_uud(k)(i, i); }); });

    const Symmetric<Real> C = hessian(u.chi);
    const Real trace = dot(g_uu, C) - 3 * dot(w_u, u.chi.d);
    R_dd = symmetric([&](int i, int j) {
      const auto linear = [&](int a, int b) {
        return sum(
            [&](int k) { return g_dd(k, a) * u.Gamma(k).d(b) + G_u(k) * Gamma_ddd(a)(b, k); });
      };
      // Γ_jkm + Γ_kjm = ∂_m γ_jk joins the first product with the third.
      const Real quadratic =
          sum([&](int k, int m) { return Gamma_uud(k)(m, i) * u.gamma(j, k).d(m); }) +
          sum([&](int k, int m) { return Gamma_uud(k)(m, j) * Gamma_ddd(i)(k, m); });
      return quadratic + 0.5 * (linear(i, j) + linear(j, i) - u.gamma(i, j).laplacian) +
             half_over_chi * (C(i, j) - w_d(i) * u.chi.d(j) + g_dd(i, j) * trace);
    });
  }

  // ∂_i ∂_j f - Γ^k_ij ∂_k f
  TILEWRIGHT_POINTWISE Symmetric<Real> hessian(const Jet<Real>& f) const {
    return symmetric([&](int i, int j) {
      return f.dd(i, j) - sum([&](int k) { return Gamma_udd(k)(i, j) * f.d(k); });
    });
  }

  // The physical metric's connection, P^k_ij = Γ^k_ij - δ^k_i w_j - δ^k_j w_i + γ_ij w^k.
  TILEWRIGHT_POINTWISE Real physical_connection(int k, int i, int j) const {
    Real P = Gamma_udd(k)(i, j) + g_dd(i, j) * w_u(k);
    if (k == i) P -= w_d(j);
    if (k == j) P -= w_d(i);
    return P;
  }

  // ∂_i ∂_j f - P^k_ij ∂_k f, without forming P.
  TILEWRIGHT_POINTWISE Symmetric<Real> physical_hessian(const Jet<Real>& f) const {
    const Symmetric<Real> conformal = hessian(f);
    const Real along = dot(w_u, f.d);
    return symmetric([&](int i, int j) {
      return conformal(i, j) + f.d(i) * w_d(j) + f.d(j) * w_d(i) - g_dd(i, j) * along;
    });
  }
};

}  // namespace tilewright::bbh
