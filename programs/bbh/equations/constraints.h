// The constraints, which vanish on an exact solution:
//
//   H   = χ γ^ij R_ij + ⅔ K² - A_ij A^ij
//   M_i = γ^jk E_ijk - ⅔ ∂_i K,   E_ijk = ∂_k A_ij - P^l_ik A_lj - P^l_jk A_il - A_ij ∂_k χ / χ
//   G^i = Γ^i - γ^ij γ^kl ∂_l γ_jk
#pragma once

#include "bbh/equations/geometry.h"
#include "bbh/equations/stencil.h"

namespace tilewright::bbh {

template <class Real>
struct Constraints {
  Real H;
  Vector<Real> M, G;
};

// E_ijk, as E(k)(i, j): χ times the covariant derivative of the physical A_ij / χ.
template <class Real>
TILEWRIGHT_POINTWISE Vector<Symmetric<Real>> curvature_gradient(const Fields<Real>& y,
                                                                const Fields<Jet<Real>>& u,
                                                                const Geometry<Real>& slice) {
  return vector([&](int k) {
    const auto turned = [&](int a, int b) {
      return sum([&](int l) { return slice.physical_connection(l, a, k) * y.A(l, b); });
    };
    const Real stretch = u.chi.d(k) * (1 / y.chi);
    return symmetric([&](int i, int j) {
      return u.A(i, j).d(k) - turned(i, j) - turned(j, i) - y.A(i, j) * stretch;
    });
  });
}

template <class Real>
TILEWRIGHT_POINTWISE Constraints<Real> constraints(const Fields<Real>& y,
                                                   const Fields<Jet<Real>>& u) {
  const Geometry<Real> slice(y, u);
  const Symmetric<Real>& g_uu = slice.g_uu;
  const Matrix<Real> A_ud = g_uu * y.A;
  const Real Q = sum([&](int i, int j) { return A_ud(i, j) * A_ud(j, i); });
  const Vector<Symmetric<Real>> E = curvature_gradient(y, u, slice);
  const Vector<Real> divergence =
      g_uu * vector([&](int j) {
        return sum([&](int k, int l) { return g_uu(k, l) * u.gamma(j, k).d(l); });
      });

  Constraints<Real> C;
  C.H = y.chi * dot(g_uu, slice.R_dd) + 2.0 / 3 * y.K * y.K - Q;
  C.M = vector([&](int i) {
    return sum([&](int j, int k) { return g_uu(j, k) * E(k)(i, j); }) - 2.0 / 3 * u.K.d(i);
  });
  C.G = vector([&](int i) { return y.Gamma(i) - divergence(i); });
  return C;
}

// Of a cell of `state`, into the first fields of `out`.
template <class Real>
TILEWRIGHT_POINTWISE void constraints_at(const Grid& state, const Box& patch, double h,
                                         const Grid& out, int i, int j, int k) {
  Fields<Jet<Real>> u;
  const Fields<Real> y = diagnostic_jets(u, state, patch, h, i, j, k);
  const Constraints<Real> C = constraints(y, u);
  store(out.at(i, j, k), C.H);
  for (int n = 0; n < 3; ++n) {
    store(out.at(i, j, k, 1 + n), C.M(n));
    store(out.at(i, j, k, 4 + n), C.G(n));
  }
}

}  // namespace tilewright::bbh
