// HSTU attention in the CUDA library.
#pragma once

#include "gpu/call.h"
#include "ops/hstu/problem.h"

namespace tilewright {

TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_hstu(const hstu::Problem& problem,
                                                const MutableArray& out, Scheduler scheduler,
                                                gpu::Call& call);
TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_hstu_backward(const hstu::Problem& problem,
                                                         const hstu::Gradients& gradients,
                                                         Scheduler scheduler, gpu::Call& call);

}  // namespace tilewright
