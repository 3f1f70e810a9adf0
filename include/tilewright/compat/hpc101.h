// The entry point of the HPC101 lab's INT8 GEMM, on emulated_gemm() with pruned classic slicing.
//
// C [m, n] = A [m, k] B [k, n], all column-major and packed. Fewer splits than 1 count as 1, and
// more than 16 are refused. It returns 0, or prints the reason on stderr and returns 1.
#pragma once

namespace tilewright::hpc101 {

// On the CPU.
int gemm(int m, int n, int k, const double* a, const double* b, double* c, int splits);

// On the current GPU, queued on a cudaStream_t. The cublasHandle_t is there for the lab's
// signature, and is left as it is.
int gemm(int m, int n, int k, const double* a, const double* b, double* c, int splits, void* handle,
         void* stream);

}  // namespace tilewright::hpc101
