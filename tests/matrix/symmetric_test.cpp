#include "matrix/symmetric.h"

#include <cmath>

#include "llm/gptq/hessian.h"
#include "support/buffer.h"
#include "support/levels.h"

namespace tilewright::matrix {
namespace {

using gptq::Zeros;

// The largest difference between the upper triangles of c and x^T x, relative to their first entry.
double gram_error(BlockC c, BlockC x, int rows, int n, bool x_is_upper) {
  double worst = 0;
  for (int i = 0; i < n; ++i) {
    for (int j = i; j < n; j += 1 + i % 7) {
      double sum = 0;
      for (int t = 0; t < (x_is_upper ? i + 1 : rows); ++t)
        sum += double{x.row(t)[i]} * x.row(t)[j];
      const double error = std::fabs(c.row(i)[j] - sum);
      if (!(error <= worst)) worst = error;
    }
  }
  return worst / c.row(0)[0];
}

class Symmetric : public test::OnLevel {
 protected:
  static void check(int rows, int n) {
    std::mt19937 random(2);
    const Zeros x(rows, n), narrow(n, n), gram(n, n), factor(n, n), alone(n, n);
    const auto values = test::Buffer::normal(random, DType::bf16, {rows, n});
    for (int i = 0; i < rows * n; ++i) x.block().row(i / n)[i % n] = static_cast<float>(values[i]);
    add_gram(x.block(), rows, n, DType::bf16, narrow.block(), context());
    EXPECT_LT(gram_error(narrow.block(), x.block(), rows, n, false), 1e-5);
    add_gram(x.block(), rows, n, DType::f32, gram.block(), context());
    mirror(gram.block(), n, context());
    EXPECT_LT(gram_error(gram.block(), x.block(), rows, n, false), 1e-5);
    EXPECT_EQ(gram.block().row(n - 1)[0], gram.block().row(0)[n - 1]);

    for (const Zeros* copy : {&factor, &alone})
      std::copy_n(gram.block().data, n * gram.block().stride, copy->block().data);
    ASSERT_TRUE(cholesky(factor.block(), n, context(3)));
    ASSERT_TRUE(cholesky(alone.block(), n, context(1)));
    EXPECT_LT(gram_error(gram.block(), factor.block(), n, n, true), 1e-5);
    EXPECT_EQ(factor.block().row(n - 1)[n - 1], alone.block().row(n - 1)[n - 1]);
    gram.block().row(n - 1)[n - 1] = 0;
    EXPECT_FALSE(cholesky(gram.block(), n, context()));
  }
};

TEST_P(Symmetric, WithinOneBlock) {
  check(3, 1);
  check(41, 19);
}

TEST_P(Symmetric, LargeEnoughForSeveralBlocksAndSlices) {
  check(150, 129);
  check(515, 330);
}

TILEWRIGHT_TEST_ON(test::kFloatLevels, Symmetric);

TEST(Triangular, Inverse) {
  std::array<float, 9> u{2, 1, 3, NAN, 4, 2, NAN, NAN, 1}, inverse{};
  invert_triangular({u.data(), 3}, 3, {inverse.data(), 3});
  EXPECT_EQ(inverse, (std::array<float, 9>{0.5, -0.125, -1.25, 0, 0.25, -0.5, 0, 0, 1}));
}

}  // namespace
}  // namespace tilewright::matrix
