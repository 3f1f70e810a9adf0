// The few routines of cuBLAS that Tilewright uses. The CUDA library opens cuBLAS at the first
// request (cublas.cpp), so nothing else depends on its presence. The emulator has a stand-in.
//
// Matrices are row-major and on the current device. Routines queue their work, which a graph may
// capture, may be called from any thread, and throw Error. As in BLAS, beta = 0 does not read C.
#pragma once

#include "gpu/runtime.h"

namespace tilewright::gpu {

class Blas {
 public:
  // C is [m, n], A is [m, k] and B is [k, n].
  struct Shape {
    int m, n, k;
  };

  // If `transposed`, the rows in memory are the matrix's columns.
  template <class T>
  struct Factor {
    const T* data;
    int stride;
    bool transposed = false;
  };

  template <class T>
  struct Result {
    T* data;
    int stride;
  };

  // Scratch of the caller's keeps cuBLAS from allocating, and streams from sharing any.
  struct Queue {
    Stream stream;
    std::span<std::byte> workspace;  // aligned to 256 bytes
  };
  static constexpr size_t kWorkspaceBytes = 32 << 20;  // lets Hopper's fastest kernels run

  // cuBLAS's own emulation of FP64, which wants a workspace of a few GiB.
  struct Emulation {
    int mantissa_bits = 0;  // 0: as many as the data needs, or else native FP64
  };

  virtual ~Blas() = default;

  // C = A B. Tensor cores need k along memory: B is transposed and A is not. Addresses and strides
  // are multiples of 16 bytes.
  virtual void gemm(Queue, Shape, Factor<std::int8_t> a, Factor<std::int8_t> b,
                    Result<int32_t> c) = 0;

  // C = alpha A B + beta C, in the type's own arithmetic: never TF32.
  virtual void gemm(Queue, Shape, float alpha, Factor<float> a, Factor<float> b, float beta,
                    Result<float> c) = 0;
  virtual void gemm(Queue, Shape, double alpha, Factor<double> a, Factor<double> b, double beta,
                    Result<double> c) = 0;

  // The upper triangle of C [n, n] = alpha A A^T + beta C, for A [n, k].
  virtual void syrk(Queue, int n, int k, float alpha, Factor<float> a, float beta,
                    Result<float> c) = 0;

  // C = A B. It needs cuBLAS 13.1, in the build and at run time.
  virtual bool emulates_fp64() const = 0;
  virtual void emulated_gemm(Queue, Shape, Emulation, Factor<double> a, Factor<double> b,
                             Result<double> c) = 0;
};

// The current device's, which lives as long as the process. Null, with a reason, if cuBLAS is
// absent, or if it has yet to start and `stream` is being captured: starting waits for the device.
TILEWRIGHT_CUDA_ENTRY Blas* tilewright_cuda_blas(Stream stream, std::string& why_not);

}  // namespace tilewright::gpu
