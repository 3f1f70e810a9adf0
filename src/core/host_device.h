// Marks scalar code that the CPU and CUDA kernels share, where it cannot be constexpr.
#pragma once

#if defined(__CUDACC__)
#define TILEWRIGHT_HOST_DEVICE __host__ __device__ inline
#else
#define TILEWRIGHT_HOST_DEVICE inline
#endif
