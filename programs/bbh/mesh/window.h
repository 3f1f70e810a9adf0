// Lagrange interpolation along one axis, from six nodes.
#pragma once

#include <functional>

#include "bbh/equations/access.h"
#include "bbh/mesh/grid.h"

namespace tilewright::bbh {

inline constexpr int kNodes = 6;

struct Window {
  int first;
  double weight[kNodes];

  // Node n is at position(n).
  TILEWRIGHT_POINTWISE Window(int first_node, double x, const auto& position) : first(first_node) {
    for (int a = 0; a < kNodes; ++a) {
      double above = 1, below = 1;
      for (int b = 0; b < kNodes; ++b) {
        if (b == a) continue;
        above *= x - position(first + b);
        below *= position(first + a) - position(first + b);
      }
      weight[a] = above / below;
    }
  }
  // Node n is at n.
  TILEWRIGHT_POINTWISE Window(int first_node, double x) : Window(first_node, x, std::identity()) {}
};

// On a patch's cells. At z = 0 this takes cells -2 to 3, which are not symmetric about the plane.
// That alone moves the punctures off it, and the reference trajectories depend on it.
TILEWRIGHT_POINTWISE Window window_at(double x, const Box& patch, int axis, double h) {
  const double cell = x / h - 0.5;
  const int first = patch.lo[axis] + static_cast<int>(cell - patch.lo[axis] + 0.4) - 2;
  return {first, cell};
}

}  // namespace tilewright::bbh
