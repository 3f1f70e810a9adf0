// cuBLAS as a peer. Tensors are dense and row-major: c [m, n] = a [m, k] b [k, n], each with or
// without a leading axis of batches. Where cuBLAS lacks a product there is no runner, and the
// report says why.
#pragma once

#include <optional>

#include "gpu_check/benchmark.h"

namespace tilewright::test {

enum class Transposed : std::uint8_t { none, b };  // b is then [n, k]

// f64, f32, bf16 or f16; or i8 with sums of i32, if b is transposed.
std::optional<Runner> cublas_gemm(gpu::Stream stream, const ConstTensor& a, const ConstTensor& b,
                                  const Tensor& c, Transposed transposed = Transposed::none);

}  // namespace tilewright::test
