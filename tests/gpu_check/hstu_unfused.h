// The middle of padded HSTU attention, as a framework runs it: one pass for each operation.
#pragma once

#include "gpu/runtime.h"
#include "tilewright/tensor.h"

namespace tilewright::test {

// In place, on dense bf16 scores [matrices, n, n] with n a multiple of 8: times alpha, SiLU, over
// n, and the causal mask.
void weigh_scores(const Tensor& scores, float alpha, gpu::Stream stream);

}  // namespace tilewright::test
