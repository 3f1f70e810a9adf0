// Finite differences of fourth order, as in Brügmann et al., PRD 77, 024027, and what they fall
// back to near the faces of a patch. With e the number of cells between a cell and the nearest
// face:
//
//                      e >= 2                          e = 1              e = 0
//   first derivative   (1, -8, 0, 8, -1) / 12h         (-1, 0, 1) / 2h    0
//   pure second        (-1, 16, -30, 16, -1) / 12h²    (1, -2, 1) / h²    0
//   mixed second       the product of two first derivatives
//
// The fall-backs are weights, not branches, so the lanes of a vector may differ. Every tap is read
// whatever its weight: three cells on each side must be addressable and finite.
#pragma once

#include "bbh/equations/fields.h"
#include "bbh/equations/number.h"
#include "bbh/mesh/grid.h"

namespace tilewright::bbh {

// The cells of the patch beyond a cell, on each side. The mirror plane is not a face.
template <class Real>
struct Room {
  Vector<Real> below, above;
  Real e;

  // Of any cell whose stencils do not fall back.
  TILEWRIGHT_POINTWISE static Room ample() {
    return {{{-kReach, -kReach, 0}, {kReach + 1, kReach + 1, kReach + 1}}, 0, 0, 0};
  }

  TILEWRIGHT_POINTWISE Room(const Box& patch, int i, int j, int k) {
    const Real x = counting_from<Real>(i - patch.lo[0]);
    const int y = j - patch.lo[1], z_above = patch.hi[2] - 1 - k;
    below = {x, constant<Real>(y), constant<Real>(kReach)};
    above = {static_cast<double>(patch.size(0) - 1) - x, constant<Real>(patch.size(1) - 1 - y),
             constant<Real>(z_above)};
    e = constant<Real>(lesser(lesser(y, patch.size(1) - 1 - y), z_above));
    e = below(0) < e ? below(0) : e;
    e = above(0) < e ? above(0) : e;
  }
};

// at(n), for an `at` that loads from n cells along x. It may call at(0) and at(±8) instead.
template <class Real>
TILEWRIGHT_POINTWISE Real along_x(int n, const auto& at) {
  if constexpr (simd::kSlides<Real>) {
    if (n == 0) return at(0);
    const Real low = at(n > 0 ? 0 : -8), high = at(n > 0 ? 8 : 0);
    const Real slid[] = {
        simd::slide<5>(low, high), simd::slide<6>(low, high), simd::slide<7>(low, high), low,
        simd::slide<1>(low, high), simd::slide<2>(low, high), simd::slide<3>(low, high)};
    return slid[kReach + n];
  } else {
    return at(n);
  }
}

// One field's cells around a point.
template <class Real>
class Taps {
 public:
  TILEWRIGHT_POINTWISE Taps(const double* centre, const Grid& grid)
      : centre_(centre), row_(grid.row), plane_(grid.plane) {}

  // The cell that lies n along an axis.
  TILEWRIGHT_POINTWISE Real operator()(int axis, int n) const {
    if (axis != 0) return at(0, axis == 1 ? n : 0, axis == 2 ? n : 0);
    return along_x<Real>(n, [&](int x) { return at(x, 0, 0); });
  }
  TILEWRIGHT_POINTWISE Real odd(int axis, int n) const {
    return (*this)(axis, n) - (*this)(axis, -n);
  }
  TILEWRIGHT_POINTWISE Real even(int axis, int n) const {
    return (*this)(axis, n) + (*this)(axis, -n);
  }

  // Odd by m along axis i, and by n along a later axis j.
  TILEWRIGHT_POINTWISE Real odd(int i, int m, int j, int n) const {
    if (i == 1) return (at(0, m, n) - at(0, m, -n)) - (at(0, -m, n) - at(0, -m, -n));
    const int y = j == 1 ? n : 0, z = n - y;
    const auto across = [&](int x) { return at(x, y, z) - at(x, -y, -z); };
    return along_x<Real>(m, across) - along_x<Real>(-m, across);
  }

 private:
  TILEWRIGHT_POINTWISE Real at(int x, int y, int z) const {
    return load<Real>(anchored(centre_ + z * plane_) + y * row_ + x);
  }

  const double* centre_;
  int64_t row_, plane_;
};

template <class Real>
class Derivatives {
 public:
  Derivatives() = default;
  TILEWRIGHT_POINTWISE Derivatives(const Room<Real>& room, double h) {
    const auto by_room = [&](double fourth_order, double second_order) {
      return room.e >= 2   ? constant<Real>(fourth_order)
             : room.e == 1 ? constant<Real>(second_order)
                           : Real{};
    };
    const double unit = 1 / (12 * h), squared = 12 * unit * unit;
    first_[0] = by_room(8 * unit, 6 * unit);
    first_[1] = by_room(-unit, 0);
    second_[0] = by_room(-30 * squared, -24 * squared);
    second_[1] = by_room(16 * squared, 12 * squared);
    second_[2] = by_room(-squared, 0);
  }

  TILEWRIGHT_POINTWISE Vector<Real> gradient(const Taps<Real>& f) const {
    return vector([&](int i) { return first(f, i); });
  }
  TILEWRIGHT_POINTWISE Symmetric<Real> hessian(const Taps<Real>& f) const {
    return symmetric([&](int i, int j) { return i == j ? second(f, i) : mixed(f, i, j); });
  }

 private:
  TILEWRIGHT_POINTWISE Real first(const Taps<Real>& f, int i) const {
    return first_[0] * f.odd(i, 1) + first_[1] * f.odd(i, 2);
  }
  TILEWRIGHT_POINTWISE Real second(const Taps<Real>& f, int i) const {
    return second_[0] * f(i, 0) + second_[1] * f.even(i, 1) + second_[2] * f.even(i, 2);
  }
  TILEWRIGHT_POINTWISE Real mixed(const Taps<Real>& f, int i, int j) const {
    const auto odd = [&](int m, int n) { return f.odd(i, m, j, n); };
    return first_[0] * (first_[0] * odd(1, 1) + first_[1] * (odd(1, 2) + odd(2, 1))) +
           first_[1] * first_[1] * odd(2, 2);
  }

  Real first_[2], second_[3];  // by distance from the centre, which the first derivative skips
};

// Upwind advection β^k ∂_k f and Kreiss-Oliger dissipation, as one 19-point star whose weights
// serve all fields.
template <class Real>
class Transport {
 public:
  Transport() = default;
  TILEWRIGHT_POINTWISE Transport(const Room<Real>& room, const Vector<Real>& beta, double h,
                                 double dissipation) {
    constexpr double kForward[] = {0, 0, -3, -10, 18, -6, 1};
    constexpr double kCentred[] = {0, 1, -8, 0, 8, -1, 0};
    constexpr double kBackward[] = {-1, 6, -18, 10, 3, 0, 0};
    constexpr double kSixthDifference[] = {1, -6, 15, -20, 15, -6, 1};
    const Real damping = room.e >= 3 ? constant<Real>(dissipation / (64 * h)) : Real{};
    TILEWRIGHT_UNROLL(3)
    for (int axis = 0; axis < 3; ++axis) {
      // Lean the way of β if three cells lie there, not at all if two do, and else the other way.
      const Real lean = beta(axis) > 0 ? room.above(axis) - 2 : 2 - room.below(axis);
      const Real speed = beta(axis) * (1 / (12 * h));
      TILEWRIGHT_UNROLL(7)
      for (int n = 0; n <= 2 * kReach; ++n) {
        const Real advection = lean > 0   ? constant<Real>(kForward[n])
                               : lean < 0 ? constant<Real>(kBackward[n])
                                          : constant<Real>(kCentred[n]);
        weight_[axis][n] = speed * advection + damping * kSixthDifference[n];
      }
    }
    centre_ = sum([&](int axis) { return weight_[axis][kReach]; });
  }

  TILEWRIGHT_POINTWISE Real operator()(const Taps<Real>& f) const {
    return centre_ * f(0, 0) + sum([&](int axis) {
             const auto tap = [&](int n) { return weight_[axis][kReach + n] * f(axis, n); };
             return tap(-3) + tap(-2) + tap(-1) + tap(1) + tap(2) + tap(3);
           });
  }

 private:
  Real weight_[3][2 * kReach + 1], centre_;
};

// The weights of all stencils at a point, which serve every field.
template <class Real>
class Stencils {
 public:
  Stencils() = default;
  TILEWRIGHT_POINTWISE Stencils(const Room<Real>& room, const Fields<Real>& y, double h,
                                double dissipation)
      : derivatives_(room, h), transport_(room, y.beta, h, dissipation), g_uu_(inverse(y.gamma)) {}

  // All loads come before the stores, which the compiler must assume to overlap them.
  template <Depth Wanted>
  TILEWRIGHT_POINTWISE void apply(const Taps<Real>& f, Jet<Real>& jet) const {
    const Real transport = transport_(f);
    if constexpr (Wanted != kNone) {
      const Vector<Real> d = derivatives_.gradient(f);
      if constexpr (Wanted == kLaplacian) jet.laplacian = dot(g_uu_, derivatives_.hessian(f));
      if constexpr (Wanted == kHessian) jet.dd = derivatives_.hessian(f);
      jet.d = d;
    }
    jet.transport = transport;
  }

 private:
  Derivatives<Real> derivatives_;
  Transport<Real> transport_;
  Symmetric<Real> g_uu_;
};

// With the flat values added.
template <class Real>
TILEWRIGHT_POINTWISE Fields<Real> values_at(const Grid& grid, int i, int j, int k) {
  Fields<Real> y;
  const double* cell = grid.at(i, j, k);
  TILEWRIGHT_UNROLL(24)
  for (int f = 0; f < kFields; ++f) {
    y[f] = load<Real>(cell + f * grid.field);
    if (kFlat[f] != 0) y[f] += kFlat[f];
  }
  return y;
}

// Fills what the constraints and Ψ4 need, and returns the values. That is nothing of the gauge,
// and the gradient of A_ij beyond what the evolution needs.
template <class Real>
TILEWRIGHT_POINTWISE Fields<Real> diagnostic_jets(Fields<Jet<Real>>& u, const Grid& grid,
                                                  const Box& patch, double h, int i, int j, int k) {
  const Derivatives<Real> derivatives(Room<Real>(patch, i, j, k), h);
  const Fields<Real> y = values_at<Real>(grid, i, j, k);
  const Symmetric<Real> g_uu = inverse(y.gamma);
  TILEWRIGHT_UNROLL(1)
  for (int f = 0; f < kAlphaField; ++f) {
    const Taps<Real> taps(grid.at(i, j, k, f), grid);
    u[f].d = derivatives.gradient(taps);
    if (kEvolutionDepth[f] < kLaplacian) continue;
    u[f].dd = derivatives.hessian(taps);
    u[f].laplacian = dot(g_uu, u[f].dd);
  }
  return y;
}

}  // namespace tilewright::bbh
