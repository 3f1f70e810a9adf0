// How a dense product is cut to fit the caches: a pure function of shapes and machine facts.
#pragma once

#include <algorithm>

#include "core/cpu.h"
#include "matrix/dense_tables.h"

namespace tilewright::matrix {

// The fewest pieces of at most `limit` that cover `total`, made even: their size.
inline int64_t even_piece(int64_t total, int64_t limit, int64_t step) {
  const int64_t pieces = ceil_div(total, std::max(round_down(limit, step), step));
  return round_up(ceil_div(total, pieces), step);
}

struct DensePlan {
  template <class T>
  DensePlan(int64_t m, int64_t n, int64_t k, const DenseKernels<T>& kernels, const Cpu& cpu) {
    constexpr int64_t kSize = sizeof(T);
    depth = even_piece(k, 384, 8);
    slab_rows = even_piece(m, (16 << 20) / (depth * kSize), kernels.tile_rows);
    block_cols =
        even_piece(n, cpu.l2_bytes / 2 / (std::max<int64_t>(depth, 64) * kSize), kernels.tile_cols);
    packs_b = m > 2 * kernels.tile_rows;
  }

  int64_t depth;       // of a slice of k. It alone affects the result's bits.
  int64_t slab_rows;   // of A, packed at a time for all threads
  int64_t block_cols;  // of B, packed at a time into one core's L2
  bool packs_b;        // false if too few rows use it to repay that
};

}  // namespace tilewright::matrix
