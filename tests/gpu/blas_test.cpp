// cuBLAS behind gpu::Blas, or its stand-in, against plain loops. Small integers keep all exact.
#include "gpu/blas.h"

#include <utility>

#include "support/mirror.h"

namespace tilewright::test {
namespace {

using gpu::Blas, gpu::tilewright_cuda_blas;

constexpr int kGap = 16;  // between rows, which keeps those of int8 aligned

class BlasRoutines : public testing::Test {
 protected:
  void SetUp() override {
    std::string why_not;
    blas_ = TILEWRIGHT_FROM_CUDA(tilewright_cuda_blas)(queue_.stream, why_not);
    if (blas_ == nullptr) GTEST_SKIP() << why_not;
  }

  // [rows, cols], or its transpose.
  Buffer draw(DType dtype, int rows, int cols, bool transposed = false) {
    const Dims shape = transposed ? Dims{cols, rows} : Dims{rows, cols};
    return Buffer::of(dtype, shape, Buffer::uniform(random_, dtype, shape, -9, 9).values(), kGap);
  }

  template <class T>
  Blas::Factor<T> factor(const Buffer& x, bool transposed) {
    return {static_cast<const T*>(on_gpu_(x).data), static_cast<int>(x.array().strides[0]),
            transposed};
  }

  template <class T>
  Blas::Result<T> result(Buffer& c) {
    return {static_cast<T*>(on_gpu_(c.tensor()).data), static_cast<int>(c.array().strides[0])};
  }

  // Of alpha A B + beta C.
  static std::vector<double> expected(double alpha, const Buffer& a, bool a_transposed,
                                      const Buffer& b, bool b_transposed, double beta,
                                      const Buffer& c) {
    const int64_t m = c.shape()[0], n = c.shape()[1], k = a.size() / m;
    std::vector<double> sums(m * n);
    for (int64_t at = 0; at < m * n; ++at) {
      const int64_t i = at / n, j = at % n;
      for (int64_t l = 0; l < k; ++l)
        sums[at] +=
            a[a_transposed ? l * m + i : i * k + l] * b[b_transposed ? j * k + l : l * n + j];
      sums[at] = alpha * sums[at] + (beta == 0 ? 0 : beta * c[at]);
    }
    return sums;
  }

  template <class T>
  void check_gemm(DType dtype, bool a_transposed, bool b_transposed, T beta) {
    const Buffer a = draw(dtype, 5, 3, a_transposed), b = draw(dtype, 3, 7, b_transposed);
    Buffer c = beta == 0 ? Buffer(dtype, {5, 7}) : draw(dtype, 5, 7);
    const auto sums = expected(2, a, a_transposed, b, b_transposed, beta, c);
    blas_->gemm(queue_, {5, 7, 3}, T{2}, factor<T>(a, a_transposed), factor<T>(b, b_transposed),
                beta, result<T>(c));
    std::exchange(on_gpu_, {}).fetch();
    EXPECT_EQ(c.values(), sums) << a_transposed << b_transposed;
  }

  std::shared_ptr<std::byte> workspace_ = gpu::runtime().allocate(Blas::kWorkspaceBytes);
  Blas::Queue queue_{gpu_context().stream, {workspace_.get(), Blas::kWorkspaceBytes}};
  Blas* blas_ = nullptr;
  Mirror on_gpu_;
  std::mt19937 random_{3};
};

TEST_F(BlasRoutines, MultiplyInEveryOrientation) {
  for (int i = 0; i < 4; ++i) {
    check_gemm<float>(DType::f32, i % 2 == 1, i / 2 == 1, static_cast<float>(i));
    check_gemm<double>(DType::f64, i % 2 == 1, i / 2 == 1, -i);
  }
}

TEST_F(BlasRoutines, MultiplyInt8) {
  const Buffer a = draw(DType::i8, 8, 48), b = draw(DType::i8, 48, 12, true);
  Buffer c(DType::i32, {8, 12});
  blas_->gemm(queue_, {8, 12, 48}, factor<std::int8_t>(a, false), factor<std::int8_t>(b, true),
              result<int32_t>(c));
  on_gpu_.fetch();
  EXPECT_EQ(c.values(), expected(1, a, false, b, true, 0, c));
}

TEST_F(BlasRoutines, SyrkLeavesTheLowerTriangleAlone) {
  for (const bool transposed : {false, true}) {
    const Buffer a = draw(DType::f32, 6, 4, transposed), before = draw(DType::f32, 6, 6);
    Buffer c = before;
    blas_->syrk(queue_, 6, 4, 2, factor<float>(a, transposed), 3, result<float>(c));
    std::exchange(on_gpu_, {}).fetch();
    const auto sums = expected(2, a, transposed, a, !transposed, 3, before);
    for (int at = 0; at < 36; ++at)
      EXPECT_EQ(c[at], at / 6 <= at % 6 ? sums[at] : before[at]) << at;
  }
}

}  // namespace
}  // namespace tilewright::test
