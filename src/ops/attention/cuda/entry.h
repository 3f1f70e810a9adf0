// Attention on a GPU, as the CUDA library exports it.
#pragma once

#include "gpu/call.h"
#include "ops/attention/gpu_plan.h"

namespace tilewright::attention {

TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_attention(const CacheLayer& cache, const GpuPlan& plan,
                                                     const Operands& operands, gpu::Call& call);

}  // namespace tilewright::attention
