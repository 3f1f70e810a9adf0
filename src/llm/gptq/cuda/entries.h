// GPTQ's steps on a GPU, as the CUDA library exports them. Matrices are on the call's device.
#pragma once

#include "gpu/call.h"
#include "llm/gptq/problem.h"

namespace tilewright::gptq {

// Of a Factor's blocks: a warp holds one in four registers, and a diagonal one fits shared memory.
inline constexpr int kMaxCudaBlock = 128;
// The rows of W that are on the device at a time. They give an H100 16 warps a multiprocessor. The
// number never follows the free memory, since cuBLAS's last bits follow its shapes.
inline constexpr int kSlabRows = 2048;

inline gpu::Call call_on(Device device, const Checker& check, const Context& context) {
  return {check.beside("the device", {.device = device}), context};
}

// The upper triangle of h [size, size] += x^T x.
TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_gptq_add(matrix::BlockC x, int rows, int size,
                                                    matrix::BlockC h, gpu::Call& call);

// Waits, and gives the diagonal to the host.
TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_gptq_diagonal(matrix::BlockC matrix,
                                                         std::span<float> diagonal,
                                                         gpu::Call& call);

// Fills the factor's matrices from the upper triangle of `scale` h, with the factor's damping.
// Unless that is positive definite, U's diagonal has a NaN.
TILEWRIGHT_CUDA_ENTRY void tilewright_cuda_gptq_factor(matrix::BlockC h, float scale,
                                                       const Factor& factor, gpu::Call& call);

// Waits for the results. False if a weight is not finite.
TILEWRIGHT_CUDA_ENTRY bool tilewright_cuda_gptq_round(const Problem& problem, gpu::Call& call);

}  // namespace tilewright::gptq
