// Lagrange interpolation at any point, from 6 × 6 × 6 cells.
#pragma once

#include <array>
#include <span>

#include "bbh/equations/fields.h"
#include "bbh/mesh/state.h"
#include "bbh/mesh/window.h"

namespace tilewright::bbh {

// At z = 0 this takes cells -2 to 3, which are not symmetric about the plane. That alone moves the
// punctures off it, and the reference trajectories depend on it.
inline Window window_at(double x, const Box& patch, int axis, double h) {
  const double cell = x / h - 0.5;
  const int nearest = patch.lo[axis] + static_cast<int>(cell - patch.lo[axis] + 0.4);
  return {nearest - 2, cell};
}

// N quantities on a box of cells, which may reach below the mirror plane. Every rank holds all.
template <int N>
class Samples {
 public:
  using Values = std::array<double, N>;

  // Calls sample(piece, i, j, k) on the owner of each cell of `patch` in the box. Collective.
  Samples(const Box& box, const State& state, int patch, const Values& parity,
          const Workers& workers, const auto& sample)
      : box_(box), cells_(box.volume()) {
    for (size_t piece = 0; piece < state.size(); ++piece) {
      if (state[piece].patch != patch || !state[piece].is_mine()) continue;
      const Box own = box & state[piece].cells;
      workers.for_each(own.empty() ? 0 : own.size(2), [&](int plane) {
        const int k = own.lo[2] + plane;
        for (int j = own.lo[1]; j < own.hi[1]; ++j) {
          for (int i = own.lo[0]; i < own.hi[0]; ++i) {
            const Values& values = cells_[index(i, j, k)] = sample(piece, i, j, k);
            if (-1 - k < box.lo[2]) continue;
            for (int n = 0; n < N; ++n) cells_[index(i, j, -1 - k)][n] = parity[n] * values[n];
          }
        }
      });
    }
    // All terms but one are zero, so the sum is exact.
    workers.ranks.reduce(std::span(cells_.front().data(), N * cells_.size()), MPI_SUM);
  }

  // The plane at one height, which many points may then share.
  Samples slice(const Window& z) const {
    Samples plane(box_.with(2, 0, 1));
    for (int c = 0; c < kNodes; ++c) {
      const Values* cells = &cells_[index(box_.lo[0], box_.lo[1], z.first + c)];
      for (Values& total : plane.cells_) add(total, z.weight[c], *cells++);
    }
    return plane;
  }

  // Of a slice.
  Values at(const Window& x, const Window& y) const {
    Values total{};
    for (int b = 0; b < kNodes; ++b) {
      const Values* row = &cells_[index(x.first, y.first + b, 0)];
      for (int a = 0; a < kNodes; ++a) add(total, y.weight[b] * x.weight[a], row[a]);
    }
    return total;
  }

 private:
  explicit Samples(const Box& box) : box_(box), cells_(box.volume()) {}

  size_t index(int i, int j, int k) const {
    return (int64_t{k - box_.lo[2]} * box_.size(1) + j - box_.lo[1]) * box_.size(0) + i -
           box_.lo[0];
  }
  static void add(Values& total, double weight, const Values& term) {
    for (int n = 0; n < N; ++n) total[n] += weight * term[n];
  }

  Box box_;
  std::vector<Values> cells_;
};

}  // namespace tilewright::bbh
