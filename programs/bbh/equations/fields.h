// The 24 evolved fields of BSSN with moving punctures (Campanelli, Lousto, Marronetti and
// Zlochower, PRL 96, 111101).
//
// The physical metric is γ_ij / χ, and the extrinsic curvature (A_ij + γ_ij K / 3) / χ. Grids store
// each field less its value in flat space, and only for z > 0: cell k = -1 - n mirrors cell n.
#pragma once

#include "bbh/equations/tensor.h"

namespace tilewright::bbh {

inline constexpr int kFields = 24;

template <class T>
struct Fields {
  T chi, K;
  Symmetric<T> gamma, A;
  Vector<T> Gamma;
  T alpha;
  Vector<T> beta, B;

  // By number, in the order above, which is that of grids and checkpoints.
  TILEWRIGHT_POINTWISE T& operator[](int f) { return reinterpret_cast<T*>(this)[f]; }
  TILEWRIGHT_POINTWISE const T& operator[](int f) const {
    return reinterpret_cast<const T*>(this)[f];
  }
};
static_assert(sizeof(Fields<double>) == kFields * sizeof(double));

inline constexpr int kConstraints = 7;

inline constexpr int kGammaField = 2, kAField = 8, kAlphaField = 17, kBetaField = 18;

TILEWRIGHT_TABLE Fields<double> kFlat{1, 0, {1, 0, 0, 1, 0, 1}, {}, {}, 1, {}, {}};

// The sign of a field's mirror image.
TILEWRIGHT_TABLE Fields<double> kParity{1,          1, {1, 1, -1, 1, -1, 1}, {1, 1, -1, 1, -1, 1},
                                        {1, 1, -1}, 1, {1, 1, -1},           {1, 1, -1}};

// One field's derivatives at a point. With the values, they are all that the equations know of the
// grid. Only those that a field's Depth names are set.
template <class Real>
struct Jet {
  Real transport;      // advection and dissipation
  Vector<Real> d;      // ∂_i
  Real laplacian;      // γ^ij ∂_i ∂_j
  Symmetric<Real> dd;  // ∂_i ∂_j
};

// From kGradient on they include d. The metric's own second derivatives occur only as its
// Laplacian, and contracting them at once spares storing thirty numbers.
enum Depth { kNone, kGradient, kLaplacian, kHessian };

TILEWRIGHT_TABLE Fields<Depth> kEvolutionDepth{
    .chi = kHessian,
    .K = kGradient,
    .gamma = {kLaplacian, kLaplacian, kLaplacian, kLaplacian, kLaplacian, kLaplacian},
    .A = {},
    .Gamma = {kGradient, kGradient, kGradient},
    .alpha = kHessian,
    .beta = {kHessian, kHessian, kHessian},
    .B = {}};

}  // namespace tilewright::bbh
