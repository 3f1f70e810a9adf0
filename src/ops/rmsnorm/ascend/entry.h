// The norm's kernel, as the Ascend library exports it.
#pragma once

#include "ascend/entry.h"

namespace tilewright::norm::npu {

// The most rows whose sums of squares a core holds at once.
constexpr int kMaxSums = 256;

// How the rows are cut into tiles, and dealt to cores.
struct Tiling {
  int64_t core_rows;  // the first `longer_cores` have one more, and the last may run short
  int32_t longer_cores;
  int32_t tile_rows;
  int32_t pitch;  // a tile's width in the buffer, in whole blocks. Wider rows are read twice.
  // Both are off only to measure what they save.
  bool overlap;      // events and two slots, not a barrier across all pipes after each tile
  bool keep_weight;  // not loaded again for each tile
};

enum class Element : uint8_t { absent, f16, bf16, f32 };

struct Arguments {
  int64_t rows;
  int64_t x_stride, residual_stride, y_stride, sum_stride;  // in elements
  int32_t width;
  float eps, weight_offset;
  Element element, weight;
  bool has_residual, llama;
  Tiling tiling;
};

struct Operands {
  const void *x, *residual, *weight;
  void *y, *sum;
};

TILEWRIGHT_ASCEND_ENTRY void tilewright_ascend_rmsnorm(ascend::Launch launch,
                                                       const Operands& operands,
                                                       const Arguments& arguments);

}  // namespace tilewright::norm::npu
