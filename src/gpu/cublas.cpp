// gpu::Blas on cuBLAS. Its matrices are column-major, so it is asked for C^T = B^T A^T.
#include <cublas_v2.h>
#include <dlfcn.h>

#include <map>
#include <mutex>

#include "gpu/blas.h"
#include "tilewright/error.h"

// Calls a function of cuBLAS, with the type of its declaration, and throws if it fails.
#define TILEWRIGHT_CUBLAS(function, ...) call<decltype(function)>(#function, __VA_ARGS__)

namespace tilewright::gpu {
namespace {

// A copy that the process has already loaded, as torch does, is the one that this finds.
void* library() {
  static void* const opened = [] {
    const std::string name = "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR);
    if (void* found = dlopen(name.c_str(), RTLD_NOW)) return found;
    throw Error(Error::Kind::unsupported, std::string("cuBLAS cannot be opened: ") + dlerror());
  }();
  return opened;
}

template <class Function>
Function* symbol(const char* name) {
  if (void* found = dlsym(library(), name)) return reinterpret_cast<Function*>(found);
  throw Error(Error::Kind::unsupported, std::string("this cuBLAS lacks ") + name);
}

template <class Function>
void call(const char* function, auto... arguments) {
  const cublasStatus_t status = symbol<Function>(function)(arguments...);
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const char* reason = symbol<decltype(cublasGetStatusString)>("cublasGetStatusString")(status);
  throw Error(Error::Kind::unsupported, std::string(function) + " failed: " + reason);
}

// Its name is overloaded for an older type of arithmetic, so decltype cannot tell this.
using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*,
                              cudaDataType, int, const void*, void*, cudaDataType, int,
                              cublasComputeType_t, cublasGemmAlgo_t);
static_assert(requires(GemmEx* function) { function = cublasGemmEx; });

cublasOperation_t operation(bool transposed) { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

class Cublas final : public Blas {
 public:
  Cublas() {
    TILEWRIGHT_CUBLAS(cublasCreate_v2, &handle_);
    TILEWRIGHT_CUBLAS(cublasGetVersion_v2, handle_, &version_);
  }

  void gemm(Queue queue, Shape shape, Factor<std::int8_t> a, Factor<std::int8_t> b,
            Result<int32_t> c) override {
    const auto turn = take_turn(queue, CUBLAS_DEFAULT_MATH);
    multiply(shape, 1, a, b, 0, c, {CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I});
  }

  void gemm(Queue queue, Shape shape, float alpha, Factor<float> a, Factor<float> b, float beta,
            Result<float> c) override {
    const auto turn = take_turn(queue, CUBLAS_DEFAULT_MATH);
    multiply(shape, alpha, a, b, beta, c, {CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F});
  }

  void gemm(Queue queue, Shape shape, double alpha, Factor<double> a, Factor<double> b, double beta,
            Result<double> c) override {
    const auto turn = take_turn(queue, CUBLAS_DEFAULT_MATH);
    multiply(shape, alpha, a, b, beta, c, {CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F});
  }

  void syrk(Queue queue, int n, int k, float alpha, Factor<float> a, float beta,
            Result<float> c) override {
    const auto turn = take_turn(queue, CUBLAS_DEFAULT_MATH);
    TILEWRIGHT_CUBLAS(cublasSsyrk_v2, handle_, CUBLAS_FILL_MODE_LOWER, operation(!a.transposed), n,
                      k, &alpha, a.data, a.stride, &beta, c.data, c.stride);
  }

#if CUBLAS_VERSION >= 130100
  bool emulates_fp64() const override { return version_ >= 130100; }

  void emulated_gemm(Queue queue, Shape shape, Emulation emulation, Factor<double> a,
                     Factor<double> b, Result<double> c) override {
    const auto turn = take_turn(queue, CUBLAS_FP64_EMULATED_FIXEDPOINT_MATH);
    // Otherwise it emulates only where it expects to win.
    call<cublasStatus_t(cublasHandle_t, cublasEmulationStrategy_t)>(
        "cublasSetEmulationStrategy", handle_, CUBLAS_EMULATION_STRATEGY_EAGER);
    TILEWRIGHT_CUBLAS(cublasSetFixedPointEmulationMantissaControl, handle_,
                      emulation.mantissa_bits > 0 ? CUDA_EMULATION_MANTISSA_CONTROL_FIXED
                                                  : CUDA_EMULATION_MANTISSA_CONTROL_DYNAMIC);
    TILEWRIGHT_CUBLAS(cublasSetFixedPointEmulationMaxMantissaBitCount, handle_,
                      emulation.mantissa_bits);
    multiply(shape, 1.0, a, b, 0.0, c,
             {CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT});
  }
#else
  bool emulates_fp64() const override { return false; }

  void emulated_gemm(Queue, Shape, Emulation, Factor<double>, Factor<double>,
                     Result<double>) override {
    throw Error(Error::Kind::unsupported, "cuBLAS's emulation needs a build with cuBLAS 13.1");
  }
#endif

 private:
  struct Types {
    cudaDataType factors, result;
    cublasComputeType_t arithmetic;
  };

  // The handle keeps its settings, so a routine holds it until its work is queued.
  std::unique_lock<std::mutex> take_turn(Queue queue, cublasMath_t mode) {
    std::unique_lock turn(mutex_);
    TILEWRIGHT_CUBLAS(cublasSetStream_v2, handle_, static_cast<cudaStream_t>(queue.stream));
    TILEWRIGHT_CUBLAS(cublasSetWorkspace_v2, handle_, queue.workspace.data(),
                      queue.workspace.size());
    TILEWRIGHT_CUBLAS(cublasSetMathMode, handle_, mode);
    return turn;
  }

  template <class T, class Sum>
  void multiply(Shape shape, Sum alpha, Factor<T> a, Factor<T> b, Sum beta, Result<Sum> c,
                Types types) {
    call<GemmEx>("cublasGemmEx", handle_, operation(b.transposed), operation(a.transposed), shape.n,
                 shape.m, shape.k, &alpha, b.data, types.factors, b.stride, a.data, types.factors,
                 a.stride, &beta, c.data, types.result, c.stride, types.arithmetic,
                 CUBLAS_GEMM_DEFAULT);
  }

  std::mutex mutex_;
  cublasHandle_t handle_ = nullptr;
  int version_ = 0;
};

}  // namespace

Blas* tilewright_cuda_blas(Stream stream, std::string& why_not) {
  static std::mutex mutex;
  static std::map<int, Cublas*> of_device;  // never destroyed: at exit the driver may be gone
  Runtime& runtime = *tilewright_cuda_runtime();
  const std::scoped_lock lock(mutex);
  Cublas*& blas = of_device[runtime.current_device()];
  if (blas != nullptr) return blas;
  if (runtime.is_capturing(stream)) {
    why_not = "cuBLAS cannot start during a capture";
    return nullptr;
  }
  try {
    blas = new Cublas;
  } catch (const Error& error) {
    why_not = error.what();
  }
  return blas;
}

}  // namespace tilewright::gpu
