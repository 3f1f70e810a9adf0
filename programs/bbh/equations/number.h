// What the point-wise code asks of its number type beyond arithmetic and `?:`. `Real` is double, or
// a compiler vector of doubles whose lanes are consecutive cells in x.
#pragma once

#include "bbh/equations/access.h"

namespace tilewright::bbh {

template <class Real>
TILEWRIGHT_POINTWISE Real constant(double x) {
  return x - Real{};
}

// first, first + 1, ... across the lanes.
template <class Real>
TILEWRIGHT_POINTWISE Real counting_from(int first) {
  constexpr double kLane[] = {0, 1, 2, 3, 4, 5, 6, 7};
  static_assert(sizeof(Real) <= sizeof kLane);
  Real lanes;
  __builtin_memcpy(&lanes, kLane, sizeof lanes);
  return lanes + static_cast<double>(first);
}

// x^(-1/3) to within an ulp or two, and NaN unless x > 0.
template <class Real>
TILEWRIGHT_POINTWISE Real inverse_cube_root(Real x) {
  using Bits = std::conditional_t<std::is_same_v<Real, double>, int64_t, decltype(x < x)>;
  // The bits of a double are nearly its logarithm, so a third of them give a guess within 4%.
  constexpr auto kBias = static_cast<int64_t>(4.0 / 3 * (1023 - 0.05) * 0x1p52);
  Bits third = __builtin_bit_cast(Bits, x) >> 2;  // 1/3 = 1/4 (1 + 1/4) (1 + 1/16) (1 + 1/256) ...
  third += third >> 2;
  third += third >> 4;
  third += third >> 8;
  Real y = __builtin_bit_cast(Real, kBias - third);
  // The series of y (1 - r)^(-1/3), to a remainder that takes r from 0.1 to 1e-5 to below 1e-20.
  for (int round = 0; round < 2; ++round) {
    const Real r = 1 - (x * y) * (y * y);
    y += y * r * (1.0 / 3 + r * (2.0 / 9 + r * (14.0 / 81 + r * (35.0 / 243))));
  }
  return x > 0 ? y : constant<Real>(__builtin_nan(""));
}

}  // namespace tilewright::bbh
