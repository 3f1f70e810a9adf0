// The emulated product on a GPU.
#pragma once

#include "gpu/call.h"
#include "ops/emulated_gemm/cuda/plan.h"

namespace tilewright::emulation::cuda {

// For m, n > 0. It only queues work, unless `info` is given: that waits for the stream.
TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_emulated_gemm(const Problem& problem,
                                                         const EmulatedGemmOptions& options,
                                                         const Overrides& overrides,
                                                         EmulatedGemmInfo* info, gpu::Call& call);

// emulated_gemm(), with the plan overruled.
void emulated_gemm_with(const Overrides& overrides, const EmulatedGemmInputs& inputs,
                        const EmulatedGemmOutputs& outputs, const EmulatedGemmOptions& options,
                        const Context& context);

}  // namespace tilewright::emulation::cuda
