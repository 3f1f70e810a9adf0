// The arguments of round_weights, once checked. All of them are on the host.
#pragma once

#include "core/array.h"
#include "llm/gptq/grid.h"
#include "llm/gptq/rounding.h"

namespace tilewright::gptq {

struct Problem {
  Array weights;
  MutableArray matrix, scales;
  std::optional<MutableArray> zeros;
  RoundingOptions options;

  int64_t rows() const { return weights.shape[0]; }
  int inputs() const { return static_cast<int>(weights.shape[1]); }
  int group() const { return static_cast<int>(options.group_size); }
  int groups() const { return inputs() / group(); }
  int words() const { return ceil_div(inputs(), kCodesPerWord); }
};

}  // namespace tilewright::gptq
