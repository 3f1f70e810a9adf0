// Both passes on a GPU, as the CUDA library exports them.
#pragma once

#include "gpu/call.h"
#include "ops/rmsnorm/problem.h"

namespace tilewright::norm {

TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_rmsnorm(const Problem& problem, const Outputs& out,
                                                   gpu::Call& call);
TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_rmsnorm_backward(const Problem& problem,
                                                            const Gradients& d, gpu::Call& call);

}  // namespace tilewright::norm
