// The layer on a GPU, as the CUDA library exports it.
#pragma once

#include "gpu/call.h"
#include "ops/int4_linear/packed.h"

namespace tilewright::linear {

TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_linear(std::span<const Packed> parts, matrix::BlockC x,
                                                  int rows, matrix::BlockC y, gpu::Call& call);

}  // namespace tilewright::linear
