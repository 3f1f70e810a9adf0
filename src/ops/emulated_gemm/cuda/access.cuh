// How the kernels reach the caller's matrices, and what they know of them.
#pragma once

#include "gpu/kernel.cuh"
#include "ops/emulated_gemm/cuda/stages.h"

namespace tilewright::emulation::cuda {

using namespace gpu;

inline constexpr int kThreads = 256;  // of every kernel: eight warps

// Zero beyond the operand.
TILEWRIGHT_DEVICE double value_at(const Lines& values, int64_t line, int64_t l, Site site = {}) {
  if (line >= values.rows || l >= values.cols) return 0;
  return load(values.data + line * values.row_stride + l * values.col_stride, site);
}

TILEWRIGHT_DEVICE bool is_wanted(const Problem& problem, int64_t row, int64_t col) {
  return row < problem.m() && col < problem.n() && problem.wants(row, col);
}

// `entry` is that of A B.
TILEWRIGHT_DEVICE void finish(const Problem& problem, int64_t row, int64_t col, double entry,
                              Site site = {}) {
  double* c = problem.c.data + row * problem.c.row_stride + col * problem.c.col_stride;
  const double scaled = problem.alpha * entry;
  store(c, problem.beta == 0 ? scaled : scaled + problem.beta * load(c, site), site);
}

// Only its largest value and its exponent are meaningful.
TILEWRIGHT_DEVICE Line widest_of(const Side& side, Site site = {}) {
  return line_with(load(side.widest, site), 1);
}

// For a value that is not negative.
TILEWRIGHT_DEVICE void raise_to(double* most, double value, Site site = {}) {
  if (value > 0) atomic_max(reinterpret_cast<Bits*>(most), bits_as<Bits>(value), site);
}

// The kBlock x kBlock entries that this block of threads has of a panel.
struct Square {
  TILEWRIGHT_DEVICE explicit Square(const Panel& panel) {
    const int across = panel.cols / kBlock;
    const int i = block_index() / across * kBlock, j = block_index() % across * kBlock;
    row = panel.row + i;
    col = panel.col + j;
    offset = int64_t{i} * panel.cols + j;
  }

  static Grid grid(const Panel& panel, int shared_bytes) {
    return {panel.entries() / (kBlock * kBlock), kThreads, shared_bytes};
  }

  int64_t row, col;  // in C
  int64_t offset;    // in each of the panel's sums
};

TILEWRIGHT_DEVICE std::uint8_t* fp64_flag(const Job& job, int64_t row, int64_t col) {
  return job.fp64_blocks + row / kBlock * ceil_div(job.problem.n(), kBlock) + col / kBlock;
}

}  // namespace tilewright::emulation::cuda
