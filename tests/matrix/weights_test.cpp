// The products whose B stays int8, bf16 or f16.
#include <cstring>

#include "matrix/kernel.h"
#include "matrix/product.h"
#include "support/levels.h"

namespace tilewright::matrix {
namespace {

using test::Buffer;

class WeightProduct : public test::OnLevel {
 protected:
  // Twice a b, as a product from memory and then one that adds to it.
  static std::vector<double> twice(const test::Matrix& a, const test::Matrix& b) {
    const Kernel kernel = Kernel::for_weights(b.stored.array().dtype, GetParam());
    const Kernel::Engaged engaged(kernel);
    const Shape shape{static_cast<int>(a.size(0)), static_cast<int>(b.size(1)),
                      static_cast<int>(a.size(1))};
    const int depth = round_up(shape.k, kernel.k_step());
    Workspace workspace;
    Arena arena(workspace.reserve(16 << 20));
    const PanelA left = kernel.take_a(arena, shape.m, depth);
    const PanelB right = kernel.take_b(arena, shape.n, shape.k);
    const BlockC sums = Kernel::take_c(arena, shape.m, shape.n);
    for (int i = 0; i < shape.m; ++i) {
      // Padding along k need only be finite.
      for (int k = 0; k < depth; ++k) {
        write_real(kernel.part(left, i, 0).data, kernel.operand(), k, k < shape.k ? a(i, k) : 77);
      }
    }
    kernel.pack_b(b.source(), b.form, shape.n, shape.k, right);
    kernel.multiply_weights(shape, left, right, sums, right.data);
    kernel.multiply_add(shape, left, right, sums);

    std::vector<double> result;
    const DType type = kernel.b_type() == DType::i8 ? DType::i32 : DType::f32;
    for (int e = 0; e < shape.m * shape.n; ++e) {
      std::array<std::byte, 4> bits{};
      std::memcpy(bits.data(), sums.row(e / shape.n) + e % shape.n, bits.size());
      result.push_back(read_real(bits.data(), type, 0));
    }
    return result;
  }

  // With whole numbers, the floats' sums are exact too.
  static void check(DType dtype, Shape shape, const std::function<int(std::mt19937&)>& draw) {
    std::mt19937 random(7);
    test::Matrix a(random, dtype, shape.m, shape.k, Form::plain);
    test::Matrix b(random, dtype, shape.k, shape.n, Form::transposed);
    for (Buffer* buffer : {&a.stored, &b.stored}) {
      for (int64_t i = 0; i < buffer->size(); ++i) buffer->set(i, draw(random));
    }
    std::vector<double> expected = product(a, b);
    for (double& value : expected) value *= 2;
    EXPECT_EQ(twice(a, b), expected)
        << name(dtype) << ' ' << shape.m << 'x' << shape.n << 'x' << shape.k;
  }
};

TEST_P(WeightProduct, IsExact) {
  for (const DType dtype : {DType::i8, DType::bf16, DType::f16}) {
    for (const Shape shape : {Shape{1, 129, 1},
                              {2, 64, 3},
                              {3, 65, 4},
                              {4, 17, 5},
                              {5, 64, 63},
                              {6, 33, 64},
                              {7, 49, 65},
                              {17, 16, 130},
                              {33, 1, 7},
                              {193, 2, 9}}) {
      check(dtype, shape, [](std::mt19937& random) { return test::uniform(random, -128, 127); });
    }
  }
}

TEST_P(WeightProduct, DoesNotSaturateAtTheExtremes) {
  for (const int rows : {1, 5}) {
    for (const int value : {-128, -127, 127})
      check(DType::i8, {rows, 2, 520}, [=](std::mt19937&) { return value; });
    check(DType::i8, {rows, 9, 64},
          [](std::mt19937& random) { return random() % 2 == 0 ? 127 : -128; });
  }
}

// Longer than the stretch of B that the square tiles interleave at a time.
TEST_P(WeightProduct, IsExactOverLongRows) {
  for (const DType dtype : {DType::i8, DType::bf16})
    check(dtype, {13, 18, 1050}, [](std::mt19937& random) { return test::uniform(random, -9, 9); });
}

// Few rows take other instructions than many do.
TEST_P(WeightProduct, ARowDoesNotDependOnTheOthers) {
  for (const DType dtype : {DType::bf16, DType::f16}) {
    std::mt19937 first(8), second(8);
    const test::Matrix many(first, dtype, 13, 530, Form::plain),
        one(second, dtype, 1, 530, Form::plain);
    const test::Matrix b(first, dtype, 530, 17, Form::transposed);
    std::vector<double> top = twice(many, b);
    top.resize(17);
    EXPECT_EQ(twice(one, b), top) << name(dtype);
  }
}

TILEWRIGHT_TEST_ON(kAllIsas, WeightProduct);

}  // namespace
}  // namespace tilewright::matrix
