#include "matrix/gemm.h"

#include "matrix/product.h"
#include "support/levels.h"

namespace tilewright::matrix {
namespace {

using test::Buffer;

class Gemm : public test::OnLevel {
 protected:
  static void check(std::initializer_list<Shape> shapes) {
    std::mt19937 random(3);
    int count = 0;
    for (const DType dtype : test::kFloatTypes) {
      for (const auto [m, n, k] : shapes) {
        SCOPED_TRACE(testing::Message() << name(dtype) << ' ' << m << 'x' << n << 'x' << k);
        const test::Matrix a(random, dtype, m, k,
                             ++count % 2 == 0 ? Form::plain : Form::transposed);
        const test::Matrix b(random, dtype, k, n, count % 3 == 0 ? Form::plain : Form::transposed);
        Buffer c(dtype, {m, n}, 1), serial = c;
        gemm({a.stored, a.form}, {b.stored, b.form}, c.tensor(), context(3));
        gemm({a.stored, a.form}, {b.stored, b.form}, serial.tensor(), context(1));
        EXPECT_TRUE(is_close(c, product(a, b), test::tolerance(dtype)));
        EXPECT_TRUE(c == serial);
      }
    }
  }
};

TEST_P(Gemm, EachSideSpansBlocks) {
  check({{0, 3, 4}, {3, 0, 4}, {3, 4, 0}, {193, 5, 7}, {5, 257, 7}, {5, 7, 513}});
}

TEST_P(Gemm, LargeInAllSides) { check({{194, 259, 260}}); }

TEST_P(Gemm, RefusesMismatchedFactors) {
  Buffer a(DType::f32, {2, 3}), c(DType::f32, {2, 3});
  EXPECT_TRUE(
      test::is_refused([&] { gemm({a}, {a}, c.tensor(), context()); }, "b must have k = 3"));
}

TILEWRIGHT_TEST_ON(test::kFloatLevels, Gemm);

}  // namespace
}  // namespace tilewright::matrix
