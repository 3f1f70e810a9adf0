// The short depthwise convolution in front of a linear-attention layer:
//
//   y[c, t] = activation(bias[c] + sum over j < W of weight[c, j] x[c, t - (W - 1) + j])
//
// A sequence's state holds its last S >= W - 1 inputs, the oldest first, and stands in for x before
// its start. Every tensor may have any strides; x and y are fastest with stride 1 along C. x, y and
// the states share one of f32, bf16 and f16, and weight and bias are each any of those.
#pragma once

#include <optional>

#include "tilewright/context.h"
#include "tilewright/error.h"
#include "tilewright/tensor.h"

namespace tilewright {

struct CausalConvInputs {
  ConstTensor x;                                   // [B, C, T]
  ConstTensor weight;                              // [C, W]
  std::optional<ConstTensor> bias = {};            // [C]
  std::optional<ConstTensor> initial_states = {};  // [n, C, S], or 0
  // [n + 1] offsets that cut the T tokens into n sequences; B must be 1. Without it, n is B.
  std::optional<ConstTensor> cu_seqlens = {};
  // [n], all different: each sequence's row of the two states, which may then have any number.
  std::optional<ConstTensor> state_indices = {};
};

// Neither may overlap an input or the other, except that final_states may be initial_states.
struct CausalConvOutputs {
  Tensor y;                                 // [B, C, T]
  std::optional<Tensor> final_states = {};  // [n, C, S]
};

struct CausalConvOptions {
  bool silu = false;
};

void causal_conv1d(const CausalConvInputs& inputs, const CausalConvOutputs& outputs,
                   const CausalConvOptions& options = {}, const Context& context = {});

}  // namespace tilewright
