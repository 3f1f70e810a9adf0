// Sommerfeld's condition on the outer layer of level 0, ∂_t f = -c (x^k ∂_k f + f) / r, with
// one-sided differences of second order that reach towards the origin.
#pragma once

#include <cmath>
#include <numbers>

#include "bbh/equations/fields.h"
#include "bbh/mesh/grid.h"

namespace tilewright::bbh {

TILEWRIGHT_POINTWISE Fields<double> outgoing(const Grid& grid, double h, int i, int j, int k) {
  const Point x{i + 0.5, j + 0.5, k + 0.5};  // in cells
  const Vector<int64_t> step{1, grid.row, grid.plane};
  const double r = h * std::sqrt(dot(x, x));
  Fields<double> rate;
  for (int f = 0; f < kFields; ++f) {
    const double* cell = grid.at(i, j, k, f);
    const auto value = load<double>(cell);
    const double radial = sum([&](int axis) {
      const int64_t inwards = x(axis) > 0 ? -step(axis) : step(axis);
      return std::abs(x(axis)) * (1.5 * value - 2 * load<double>(cell + inwards) +
                                  0.5 * load<double>(cell + 2 * inwards));
    });
    rate[f] = -(radial + value) / r;
  }
  // The 1 + log gauge is faster than light.
  rate.chi *= std::numbers::sqrt2;
  rate.K *= std::numbers::sqrt2;
  rate.alpha *= std::numbers::sqrt2;
  return rate;
}

}  // namespace tilewright::bbh
