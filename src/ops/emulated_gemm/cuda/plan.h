// How a product is cut up on a GPU: a pure function of shapes and the device's facts.
//
// C goes by in panels, and within a panel k goes by in slices. A slice of each operand is split
// into one plane of int8 per term, and the planes' products are added to the panel's sums.
#pragma once

#include <optional>

#include "gpu/runtime.h"
#include "ops/emulated_gemm/problem.h"

namespace tilewright::emulation::cuda {

// Planes are padded to this many values along k, which fill a line of the cache. Lines are padded
// to kBlock, so that no product has an edge.
inline constexpr int kRun = 128;

// The part of C that one block of our product takes. No larger one fits the registers.
inline constexpr int kTileRows = 128, kTileCols = 256;

// Tests and benchmarks may overrule the plan. No result depends on it.
struct Overrides {
  std::optional<bool> cublas = {};
  std::optional<int64_t> max_bytes = {};
};

struct Plan {
  int rows, cols;       // of a panel; multiples of kBlock
  int depth;            // of a slice; a multiple of kRun
  int64_t line_bytes;   // of all the planes of a line
  int64_t entry_bytes;  // of all the sums of an entry
  bool cublas;          // where it can be had

  // Of the planes and the sums.
  int64_t bytes() const { return (rows + cols) * line_bytes + int64_t{rows} * cols * entry_bytes; }
};

// `method` has the most terms that may be chosen. `judges` leaves room for G (error_model.h).
Plan make_plan(const Problem& problem, const Method& method, bool judges, const gpu::Facts& facts,
               const Overrides& overrides = {});

}  // namespace tilewright::emulation::cuda
