// Lagrange interpolation along one axis, from six nodes.
#pragma once

#include <array>

namespace tilewright::bbh {

inline constexpr int kNodes = 6;

struct Window {
  int first;
  std::array<double, kNodes> weight;

  // Node n is at position(n).
  Window(int first_node, double x, const auto& position) : first(first_node) {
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
  Window(int first_node, double x)
      : Window(first_node, x - first_node, [=](int n) { return n - first_node; }) {}
};

}  // namespace tilewright::bbh
