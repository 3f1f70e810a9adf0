// The formulas of docs/moe.md, token by token in plain FP64 loops, for tests.
#pragma once

#include <vector>

#include "ops/moe/problem.h"

namespace tilewright::moe {

struct Reference {
  std::vector<double> y;        // [N, D]
  std::vector<double> ids;      // [N, K], best first
  std::vector<double> weights;  // [N, K]
  // Per token, the least gap in any choice of an expert or a group. f32 may decide a close one
  // the other way.
  std::vector<double> margins;
};

Reference reference(const Problem& p, const Array& tokens);

}  // namespace tilewright::moe
