#include "matrix/kernel.h"

#include <bit>
#include <cmath>

#include "matrix/peak.h"
#include "matrix/product.h"
#include "support/levels.h"

namespace tilewright::matrix {
namespace {

using test::Buffer;

class BlockProduct : public test::OnLevel {
 protected:
  // Full of NaN, so that any use of unwritten padding shows.
  Arena poisoned() {
    constexpr size_t kBytes = 400 << 10;
    std::byte* memory = workspace_.reserve(kBytes);
    std::fill_n(memory, kBytes, std::byte{0xFF});
    return Arena(memory);
  }

  static Destination rows_of(Buffer& buffer) {
    return {static_cast<std::byte*>(buffer.tensor().data), buffer.array().dtype,
            buffer.array().byte_stride(0)};
  }

 private:
  Workspace workspace_;
};

// Every register tile's height and width, and either side of each step and panel.
TEST_P(BlockProduct, MatchesTheFormula) {
  std::mt19937 random(2);
  constexpr std::array kSides{1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 15, 16, 17, 31, 32, 33, 48, 49, 65};
  for (const DType dtype : test::kFloatTypes) {
    const Kernel kernel(dtype, GetParam());
    const Kernel::Engaged engaged(kernel);
    for (size_t i = 0; i < 2 * kSides.size(); ++i) {
      const auto side = [&](size_t index) { return kSides[index % kSides.size()]; };
      const Shape shape{side(i), side(i * 7 + i / kSides.size() + 3), side(i * 11 + 5)};
      const auto [m, n, k] = shape;
      SCOPED_TRACE(testing::Message() << name(dtype) << ' ' << m << 'x' << n << 'x' << k);
      const test::Matrix a(random, dtype, m, k, i % 2 == 0 ? Form::plain : Form::transposed);
      const test::Matrix b(random, dtype, k, n, i % 4 < 2 ? Form::plain : Form::transposed);
      Arena arena = poisoned();
      const PanelA left = kernel.take_a(arena, m, k);
      const PanelB right = kernel.take_b(arena, n, k);
      const BlockC sums = Kernel::take_c(arena, m, n);
      kernel.copy_a(a.source(), a.form, m, k, left);
      kernel.pack_b(b.source(), b.form, n, k, right);
      kernel.multiply(shape, left, right, sums);
      kernel.multiply_add(shape, left, right, sums);

      Buffer halved(DType::f32, {m, n}, 1), transposed(DType::f32, {n, m}, 2);
      kernel.store_scaled_c(sums, m, n, std::vector(m, 0.5F).data(), rows_of(halved));
      EXPECT_TRUE(is_close(halved, product(a, b), 2e-6));
      kernel.store_c(sums, Form::transposed, m, n, rows_of(transposed));
      Buffer expected(DType::f32, {n, m}, 2);
      for (int e = 0; e < m * n; ++e) expected.set(e % n * m + e / n, 2 * halved[e]);
      EXPECT_TRUE(transposed == expected) << "the gaps between rows must stay as they were";
    }
  }
}

TEST_P(BlockProduct, ConvertsAsTheScalarCodeDoes) {
  constexpr int kCount = 1 << 14;
  const Kernel kernel(DType::f32, GetParam());
  const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  for (const DType dtype : {DType::bf16, DType::f16}) {
    Arena arena = poisoned();
    const BlockC row{arena.take<float>(kCount), kCount};
    Buffer narrow(dtype, {1, kCount}), expected(dtype, {1});
    auto* bits = static_cast<uint16_t*>(narrow.tensor().data);
    for (int i = 0; i < kCount; ++i) bits[i] = static_cast<uint16_t>(4 * i + i / 7 % 4);
    kernel.load_c({narrow.array().data, dtype, 0}, 1, kCount, row);
    for (int i = 0; i < kCount; ++i)
      ASSERT_TRUE(same(row.data[i], narrow[i])) << name(dtype) << ' ' << bits[i];

    // Exact values, ties and either side of them.
    const uint32_t tie = dtype == DType::bf16 ? 0x8000 : 0x1000;
    for (int i = 0; i < kCount; ++i) {
      const std::array extra{0U, tie - 1, tie, tie + 1};
      row.data[i] = std::bit_cast<float>(std::bit_cast<uint32_t>(row.data[i]) | extra[i % 4]);
      if (std::fpclassify(row.data[i]) == FP_SUBNORMAL) row.data[i] = 0;  // some levels flush these
    }
    kernel.store_c(row, Form::plain, 1, kCount, rows_of(narrow));
    for (int i = 0; i < kCount; ++i) {
      expected.set(0, row.data[i]);
      ASSERT_TRUE(same(narrow[i], expected[0])) << name(dtype) << ' ' << row.data[i];
    }
  }
}

TEST_P(BlockProduct, RoundsFloatsOutsideTheRangeOfHalves) {
  std::array values{65504.F,   65519.99F,    65520.F,      -65536.F,    1e9F,      -3e38F,
                    HUGE_VALF, -0.F,         0x1p-25F,     0x1.01p-25F, -0x3p-25F, 1e-30F,
                    0x1p-14F,  0x1.FFCp-15F, 0x1.FF8p-15F, 1.F};
  Buffer got(DType::f16, {1, values.size()}), expected = got;
  Kernel(DType::f32, GetParam())
      .store_c({values.data(), 0}, Form::plain, 1, values.size(), rows_of(got));
  for (size_t i = 0; i < values.size(); ++i) expected.set(i, values[i]);
  EXPECT_TRUE(got == expected);
}

TEST_P(BlockProduct, LimitLoopsCountTheirWork) {
  for (const DType dtype : {DType::f64, DType::f32, DType::bf16, DType::i8}) {
    const double flops = run_peak_loop(dtype, 2, context(1));
    EXPECT_GT(flops, 0);
    EXPECT_EQ(run_peak_loop(dtype, 4, context(2)), 4 * flops);
  }
  EXPECT_EQ(run_read_loop(std::vector<float>(1024 + 5), 3, context()), 3 * 4096);
}

TILEWRIGHT_TEST_ON(kAllIsas, BlockProduct);

}  // namespace
}  // namespace tilewright::matrix
