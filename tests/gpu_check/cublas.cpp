#include "gpu_check/cublas.h"

#include <cublas_v2.h>

#include <stdexcept>

#include "gpu_check/report.h"

namespace tilewright::test {
namespace {

struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void require(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw Refusal(cublasGetStatusString(status));
}

std::shared_ptr<cublasContext> new_handle(gpu::Stream stream) {
  cublasHandle_t handle = nullptr;
  require(cublasCreate(&handle));
  std::shared_ptr<cublasContext> owner(handle, cublasDestroy);
  require(cublasSetStream(handle, static_cast<cudaStream_t>(stream)));
  return owner;
}

cudaDataType type_of(DType dtype) {
  switch (dtype) {
    case DType::f64:
      return CUDA_R_64F;
    case DType::bf16:
      return CUDA_R_16BF;
    case DType::f16:
      return CUDA_R_16F;
    case DType::i8:
      return CUDA_R_8I;
    case DType::i32:
      return CUDA_R_32I;
    default:
      return CUDA_R_32F;
  }
}

struct Product {
  // cuBLAS is column-major, so it is asked for c^T = b^T a^T.
  template <class Sum>
  void queue(cublasHandle_t handle, cublasComputeType_t compute) const {
    const Sum one = 1, zero = 0;
    const cublasOperation_t of_b = transposed == Transposed::b ? CUBLAS_OP_T : CUBLAS_OP_N;
    const int pitch = transposed == Transposed::b ? k : n;
    const cudaDataType in = type_of(a.dtype), out = type_of(c.dtype);
    require(batches == 1
                ? cublasGemmEx(handle, of_b, CUBLAS_OP_N, n, m, k, &one, b.data, in, pitch, a.data,
                               in, k, &zero, c.data, out, n, compute, CUBLAS_GEMM_DEFAULT)
                : cublasGemmStridedBatchedEx(handle, of_b, CUBLAS_OP_N, n, m, k, &one, b.data, in,
                                             pitch, int64_t{k} * n, a.data, in, k, int64_t{m} * k,
                                             &zero, c.data, out, n, int64_t{m} * n, batches,
                                             compute, CUBLAS_GEMM_DEFAULT));
  }

  ConstTensor a, b;
  Tensor c;
  Transposed transposed = Transposed::none;
  int rank = a.shape.size();
  int batches = rank == 3 ? static_cast<int>(a.shape[0]) : 1;
  int m = static_cast<int>(a.shape[rank - 2]);
  int k = static_cast<int>(a.shape[rank - 1]);
  int n = static_cast<int>(c.shape[rank - 1]);
};

}  // namespace

std::optional<Runner> cublas_gemm(gpu::Stream stream, const ConstTensor& a, const ConstTensor& b,
                                  const Tensor& c, Transposed transposed) {
  const Product product{a, b, c, transposed};
  try {
    const auto run = [product, handle = new_handle(stream)] {
      const DType sum = product.c.dtype;
      if (sum == DType::f64) return product.queue<double>(handle.get(), CUBLAS_COMPUTE_64F);
      if (sum == DType::i32) return product.queue<int32_t>(handle.get(), CUBLAS_COMPUTE_32I);
      product.queue<float>(handle.get(), CUBLAS_COMPUTE_32F);
    };
    run();
    return Runner{"cuBLAS", run, 2.0 * product.batches * product.m * product.n * product.k};
  } catch (const Refusal& refusal) {
    report().note(std::string("cuBLAS is left out: ") + refusal.what() + ".");
    return std::nullopt;
  }
}

}  // namespace tilewright::test
