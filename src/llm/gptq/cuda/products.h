// cuBLAS on GPTQ's matrices, for the length of one call.
#pragma once

#include "gpu/blas.h"
#include "gpu/call.h"
#include "matrix/blocks.h"

namespace tilewright::gptq {

class Products {
 public:
  using Operand = gpu::Blas::Factor<float>;

  static Operand plain(matrix::BlockC x) { return {x.data, static_cast<int>(x.stride), false}; }
  static Operand transposed(matrix::BlockC x) { return {x.data, static_cast<int>(x.stride), true}; }

  explicit Products(gpu::Call& call) {
    std::string why_not;
    blas_ = gpu::tilewright_cuda_blas(call.stream(), why_not);
    if (blas_ == nullptr) call.check().fail(Error::Kind::unsupported, why_not);
    constexpr size_t kBytes = gpu::Blas::kWorkspaceBytes;
    queue_ = {call.stream(), {call.scratch<std::byte>(kBytes), kBytes}};
  }

  void multiply(gpu::Blas::Shape shape, Operand a, Operand b, matrix::BlockC c) const {
    multiply_add(shape, 1, a, b, 0, c);
  }

  // c = alpha a b + beta c. With an empty shape, nothing happens.
  void multiply_add(gpu::Blas::Shape shape, float alpha, Operand a, Operand b, float beta,
                    matrix::BlockC c) const {
    if (shape.m > 0 && shape.n > 0 && shape.k > 0)
      blas_->gemm(queue_, shape, alpha, a, b, beta, result(c));
  }

  void add_gram(matrix::BlockC x, int rows, int n, matrix::BlockC c) const {
    if (rows > 0) blas_->syrk(queue_, n, rows, 1, transposed(x), 1, result(c));
  }

 private:
  static gpu::Blas::Result<float> result(matrix::BlockC c) {
    return {c.data, static_cast<int>(c.stride)};
  }

  gpu::Blas* blas_;
  gpu::Blas::Queue queue_;
};

}  // namespace tilewright::gptq
