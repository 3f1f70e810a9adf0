// How a dense product is cut to fit the caches: a pure function of shapes and machine facts.
#pragma once

#include <algorithm>

#include "core/cpu.h"
#include "core/even_piece.h"
#include "matrix/dense_tables.h"

namespace tilewright::matrix {

class DensePlan {
 public:
  // Rows that a thread claims at a time: up to 0.2 ms of work, and whole tiles at every level.
  static constexpr int64_t kClaimRows = 96;

  template <class T>
  DensePlan(int64_t m, int64_t n, int64_t k, int threads, const DenseKernels<T>& kernels,
            const Cpu& cpu) {
    // C passes through memory once a slice and A once a block, so both sides of a block count.
    // With 1 MiB of L2, depths from 256 to 512 are within 2% of each other.
    depth = even_piece(k, std::clamp<int64_t>(cpu.l2_bytes / 2048, 192, 512), kDepthStep);
    const int64_t line_bytes = depth * int64_t{sizeof(T)};
    slab_rows = even_piece(m, kSlabBytes / line_bytes, kernels.tile_rows);
    // A larger block gains nothing, and loses if another thread shares the core. Where the slab
    // stays in L2 as well, a small block leaves it room.
    const int64_t eighths = slab_rows * line_bytes <= cpu.l2_bytes / 4 ? 1 : 3;
    int64_t cols = cpu.l2_bytes * eighths / 8 / line_bytes;
    if (threads > 1) cols = std::min(cols, n * ceil_div(slab_rows, kClaimRows) / threads);
    block_cols = even_piece(n, cols, kernels.tile_cols);
    packs_b = m > 4 * kernels.tile_rows;
  }

  int64_t depth;       // of a slice of k. It alone affects the result's bits.
  int64_t slab_rows;   // of A, packed at a time for all threads
  int64_t block_cols;  // of B, packed at a time into one core's L2
  bool packs_b;        // four slivers or fewer do not repay that

 private:
  // B is packed again for each slab. At this size that costs under 1%.
  static constexpr int64_t kSlabBytes = 16 << 20;
  static constexpr int64_t kDepthStep = 16;  // whole vectors at every level, to transpose
};

}  // namespace tilewright::matrix
