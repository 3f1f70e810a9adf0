// Takes the place of cublas.cpp where the toolkit has no cuBLAS.
#include "gpu/blas.h"

namespace tilewright::gpu {

Blas* tilewright_cuda_blas(Stream /*stream*/, std::string& why_not) {
  why_not = "the CUDA library was built with a toolkit that has no cuBLAS";
  return nullptr;
}

}  // namespace tilewright::gpu
