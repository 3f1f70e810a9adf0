// A language model's linear layer, y = x W^T + bias, on weights that are packed once and stay as
// narrow as they came. x and y are f32. docs/llm.md defines the three precisions.
#pragma once

#include <memory>
#include <optional>

#include "matrix/blocks.h"
#include "tilewright/context.h"
#include "tilewright/precision.h"

namespace tilewright::linear {

using tilewright::Precision;

// For INT4, W[n, k] = scales[n, g] (code - zeros[n, g]), where g is k's group.
struct Weights {
  // [N, K] of f32, bf16 or f16; or of int8, with scales [N, 1]; or INT4 as [N, ceil(K / 8)] of i32,
  // where nibble j of word c is the code of input 8 c + j.
  ConstTensor matrix;
  int64_t inputs;                          // K
  std::optional<ConstTensor> scales = {};  // [N, ceil(K / group_size)], any float type
  int64_t group_size = 0;                  // for INT4
  std::optional<ConstTensor> zeros = {};   // like scales, int8 in [0, 15]; 8 if absent
  std::optional<ConstTensor> groups = {};  // [K] integers; k / group_size if absent
  std::optional<ConstTensor> bias = {};    // [N], any float type
};

// It never changes: copies share the weights, and calls may run at once.
class Linear {
 public:
  // Stays at this context's level, because packing depends on it.
  Linear(const Weights& weights, Precision precision, const Context& context = {});

  int inputs() const;
  int outputs() const;
  size_t packed_bytes() const;

  // Touches only the first inputs() and outputs() floats of each row, which need no alignment.
  void forward(matrix::BlockC x, int rows, matrix::BlockC y, const Context& context = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace tilewright::linear
