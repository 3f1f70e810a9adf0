// The loss that sequential recommenders train with: a softmax over each position's next item and a
// few sampled ones.
//
//   score(n, item) = cosine(h_n, table_item) / temperature
//   loss = mean over n of -log(softmax of the positive among it and its negatives)
//
// A negative that equals its positive is left out. Rows are read where they lie: nothing of size
// [N, M, E] is ever made. h and table are f32, bf16 or f16 with a dense last axis; ids are i32 or
// i64.
#pragma once

#include <optional>

#include "tilewright/context.h"
#include "tilewright/error.h"
#include "tilewright/tensor.h"

namespace tilewright {

struct SampledSoftmaxInputs {
  ConstTensor h;          // [N, E]
  ConstTensor table;      // [items, E]
  ConstTensor positives;  // [N]
  ConstTensor negatives;  // [N, M]
};

struct SampledSoftmaxOutputs {
  Tensor loss;                       // [], f32; 0 if N is 0
  std::optional<Tensor> saved = {};  // [N, 1 + M + E], f32: what the backward pass needs
};

struct SampledSoftmaxOptions {
  double temperature = 1.0;
  bool normalize = true;  // false scores by dot product; lengths below 1e-6 count as 1e-6
};

void sampled_softmax_loss(const SampledSoftmaxInputs& inputs, const SampledSoftmaxOutputs& outputs,
                          const SampledSoftmaxOptions& options = {}, const Context& context = {});

struct SampledSoftmaxBackwardInputs {
  SampledSoftmaxInputs forward;
  ConstTensor saved;
  double dloss = 1.0;
};

// Each has the shape and type of its input, and is overwritten. Absent ones are not computed.
struct SampledSoftmaxGradients {
  std::optional<Tensor> dh = {};
  std::optional<Tensor> dtable = {};
};

void sampled_softmax_loss_backward(const SampledSoftmaxBackwardInputs& inputs,
                                   const SampledSoftmaxGradients& gradients,
                                   const SampledSoftmaxOptions& options = {},
                                   const Context& context = {});

}  // namespace tilewright
