// The formulas of docs/hstu.md in plain FP64 loops, for tests. They share no arithmetic with the
// kernels, and evaluate the masks score by score, not as intervals.
#pragma once

#include "ops/hstu/problem.h"

namespace tilewright::hstu {

// Dense and row-major, each with its input's shape; empty where there is no such input.
struct Reference {
  std::vector<double> out, dq, dk, dv, drab, d_ts_w, d_pos_w;
};

// Whether the query in local row `row` sees key j.
bool reference_mask(const MaskRule& rule, const Sequence& sequence, int row, int j);

// Without `dout`, only `out` is filled.
Reference reference(const Problem& problem, const std::optional<Array>& dout);

}  // namespace tilewright::hstu
