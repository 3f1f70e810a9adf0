// The kernels of llm/passes.h. Each pass is one launch.
#pragma once

#include "gpu/call.h"
#include "llm/passes.h"

namespace tilewright::llm {

// A Join with a norm holds its row in one block's registers: 16 columns in each of 1024 threads.
inline constexpr int kMaxJoinCols = 16384;

TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_join(int rows, const Join& pass, gpu::Call& call);
TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_heads(int rows, std::span<const Heads> runs,
                                                 gpu::Call& call);
TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_gating(int rows, const Gating& pass, gpu::Call& call);
TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_scaling(int rows, const Scaling& pass, gpu::Call& call);
TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_capping(int rows, const Capping& pass, gpu::Call& call);

}  // namespace tilewright::llm
