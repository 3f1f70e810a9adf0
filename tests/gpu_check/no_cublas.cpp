// For the emulator, and for a toolkit without cuBLAS.
#include "gpu_check/cublas.h"
#include "gpu_check/report.h"

namespace tilewright::test {

std::optional<Runner> cublas_gemm(gpu::Stream /*stream*/, const ConstTensor& /*a*/,
                                  const ConstTensor& /*b*/, const Tensor& /*c*/,
                                  Transposed /*transposed*/) {
  report().note("cuBLAS is left out: this program was built without it.");
  return std::nullopt;
}

}  // namespace tilewright::test
