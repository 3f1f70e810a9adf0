// Rounding weights to INT4: each to the nearest value of its grid, or by GPTQ.
//
// A group's grid is scale (code - zero), for codes 0 to 15. With lo = min(0, smallest) and
// hi = max(0, largest), a symmetric one has scale max(-lo, hi) / 7.5 and zero 8; an asymmetric one
// has (hi - lo) / 15 and round(-lo / scale). Scales are positive, and rounded to their stored type
// before any code is chosen. Ties go to the even number of steps.
#pragma once

#include <optional>

#include "llm/gptq/hessian.h"

namespace tilewright::gptq {

// As in ops/int4_linear/linear.h, for weights [N, K] in groups of G.
struct Rounded {
  Tensor matrix;                     // [N, ceil(K / 8)] of i32
  Tensor scales;                     // [N, K / G], any float type
  std::optional<Tensor> zeros = {};  // like scales, int8; without it the grids are symmetric
};

struct RoundingOptions {
  int64_t group_size;  // G, which must divide K
  // Shrinks each grid by the one of 1, 0.99, ..., 0.21 that gives the least sum of |error|^2.4.
  // With a factor, each term counts by what its error costs the output.
  bool clips = false;
  const Factor* factor = nullptr;  // null for round-to-nearest
  Device device = {};              // that does the work: the factor's, if there is one
};

// The tensors are on the host, whatever the device. Throws Error if a weight is not finite.
void round_weights(const ConstTensor& weights, const Rounded& outputs,
                   const RoundingOptions& options, const Context& context = {});

// The most scratch that a GPU lends to any step of GPTQ on weights [outputs, inputs] whose scales
// have their type. Hessians and factors are not scratch.
int64_t device_scratch_bytes(int64_t outputs, int64_t inputs, int64_t group_size, DType dtype);

}  // namespace tilewright::gptq
