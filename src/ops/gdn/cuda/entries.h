// What the CUDA library offers the two drivers.
#pragma once

#include "gpu/call.h"
#include "ops/gdn/problem.h"

namespace tilewright {

TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_gated_delta_rule(const gdn::RuleProblem& problem,
                                                            gpu::Call& call);
TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_causal_conv1d(const gdn::ConvProblem& problem,
                                                         gpu::Call& call);

}  // namespace tilewright
