// The norm's tiles and cores on an NPU: a pure function of the shape and the number of cores.
#pragma once

#include "ops/rmsnorm/ascend/entry.h"

namespace tilewright::norm::npu {

// The longest row that a core holds whole, at 22 bytes a column.
inline constexpr int kMaxHeldWidth = 8192;

// Each can be turned off, so that tests can count what it saves. None changes a result, but for
// the order of a row's sum when the row is not held.
struct Techniques {
  bool several_rows = true;  // in one copy
  bool overlap = true;
  bool keep_weight = true;
  bool hold_rows = true;  // between the sum of squares and the scaling
  bool balance = true;    // cores' rows differ by at most one
};

struct Plan {
  int cores;
  Tiling tiling;
};

// For at least one row.
Plan plan(int64_t rows, int width, int vector_cores, const Techniques& techniques = {});

}  // namespace tilewright::norm::npu
