// The vector kernels, compiled once per width. They start no threads and allocate nothing.
// A tile starts a whole number of cache lines into its grid's rows, and ends on one or with them.
// Its grid's padding must be flat space.
#pragma once

#include "bbh/equations/resampling.h"
#include "bbh/equations/runge_kutta.h"
#include "bbh/mesh/grid.h"

namespace tilewright::bbh {

// Longer rows would leave room in L2 for too few of them.
inline constexpr int kMaxTileWidth = 64;

struct StencilKernels {
  void (*project)(const Grid& state, const Box& tile);
  // Right-hand side, update and projection in one pass. The patch's outer layer keeps its value.
  // Returns whether the result is finite, which only the last stage checks.
  bool (*stage)(const Stage& stage, const Box& tile);
  // Into the first fields of `out`.
  void (*constraints)(const Grid& state, const Box& patch, double h, const Grid& out,
                      const Box& tile);
};

struct TransferKernels {
  // Fills one field of `cells`, which may be any box.
  void (*resample)(Transfer transfer, const Grid& from, const Grid& to, const Box& cells,
                   int field);
};

}  // namespace tilewright::bbh
