// RMSNorm over the last axis, fused with the residual add before it and the gate after it. In f32:
//
//   R = x + residual                 residual_out = R, rounded to nearest even
//   r = 1 / sqrt(mean(R^2) + eps)    y = R r (weight_offset + weight) silu(gate)
//
// An absent residual, weight or gate drops its term. Tensors are f32, bf16 or f16, with a dense
// last axis and any other strides. An output may be the very tensor that x or residual is, and y
// may be gate; any other overlap with an output is refused.
#pragma once

#include <optional>

#include "tilewright/context.h"
#include "tilewright/error.h"
#include "tilewright/tensor.h"

namespace tilewright {

struct RmsNormInputs {
  ConstTensor x;                             // [..., H]
  std::optional<ConstTensor> residual = {};  // x's shape and type
  std::optional<ConstTensor> weight = {};    // [H]
  std::optional<ConstTensor> gate = {};      // x's shape; not together with a residual
};

// Both have x's shape and type.
struct RmsNormOutputs {
  Tensor y;
  std::optional<Tensor> residual_out = {};  // given exactly when residual is
};

enum class RmsNormRounding : std::uint8_t {
  fused,  // only the outputs are rounded
  // As transformers' modules: R and R r are rounded to x's type too. So is the product with the
  // weight, before a gate, if the weight has that type.
  llama,
};

struct RmsNormOptions {
  double eps = 1e-6;
  double weight_offset = 0;
  RmsNormRounding rounding = RmsNormRounding::fused;
};

void rmsnorm(const RmsNormInputs& inputs, const RmsNormOutputs& outputs,
             const RmsNormOptions& options = {}, const Context& context = {});

// The gradients by the outputs have x's shape and type.
struct RmsNormBackwardInputs {
  RmsNormInputs forward;
  ConstTensor dy;
  std::optional<ConstTensor> dresidual_out = {};  // absent means zero
};

// Each has the shape and type of its input, overlaps no other tensor, and is overwritten. Absent
// ones are not stored. They are the gradients of the unrounded formula, whatever the rounding.
struct RmsNormGradients {
  std::optional<Tensor> dx = {};  // the residual's too
  std::optional<Tensor> dweight = {};
  std::optional<Tensor> dgate = {};
};

void rmsnorm_backward(const RmsNormBackwardInputs& inputs, const RmsNormGradients& gradients,
                      const RmsNormOptions& options = {}, const Context& context = {});

}  // namespace tilewright
