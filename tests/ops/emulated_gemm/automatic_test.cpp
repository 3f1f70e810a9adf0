// Automatic precision: its guarantee, what it chooses, and its fall-back.
#include <cmath>

#include "ops/emulated_gemm/case.h"
#include "support/vectors.h"

namespace tilewright::emulation {
namespace {

class Automatic : public OnTarget {
 protected:
  static EmulatedGemmInfo check(const Case& operands) {
    const Result result = operands.run_and_compare({}, context(3));
    EXPECT_TRUE(operands.keeps_guarantee(result));
    return result.info;
  }

  std::mt19937 random_{7};
};

TEST_P(Automatic, LargeEvenDataTakesFifteenModuli) {
  for (const int k : {256, 1024, 4096, 6500}) {
    const EmulatedGemmInfo info = check(Case::of_fractions(3, 4, k));
    EXPECT_EQ(info.terms, 15) << k;
    EXPECT_EQ(info.products, 15);
    EXPECT_EQ(info.fp64_entries, 0);
  }
}

TEST_P(Automatic, LargeSpreadTakesMore) {
  const EmulatedGemmInfo mild = check(Case::log_normal(5, 6, 2100, 2));
  const EmulatedGemmInfo wide = check(Case::log_normal(5, 6, 2100, 4));
  EXPECT_LE(mild.terms, 17);
  EXPECT_GT(wide.terms, mild.terms);
  EXPECT_LE(wide.terms, 21);
  EXPECT_EQ(wide.fp64_entries, 0);
}

TEST_P(Automatic, SmallIntegersTakeFewAndAreExact) {
  const auto draw = [&](int64_t, int64_t) { return test::uniform(random_, -100, 100); };
  const Case operands(4, 5, 30, draw, draw);
  const auto [c, info] = operands.run({}, context());
  EXPECT_EQ(info.terms, 3);
  EXPECT_TRUE(operands.is_correctly_rounded(c));
}

// Half of this product is 0 with nothing to cancel, which must not pass for an unbounded error.
TEST_P(Automatic, TriangularFactorsNeedNoFallBack) {
  const Case operands(
      9, 9, 9, [&](int64_t row, int64_t l) { return l >= row ? fraction(random_) / (l + 1) : 0; },
      [&](int64_t col, int64_t l) { return l <= col ? std::ldexp(fraction(random_), -l) : 0; });
  EXPECT_EQ(check(operands).fp64_entries, 0);
}

TEST_P(Automatic, FallsBackWhereNoModuliSuffice) {
  const EmulatedGemmInfo info = check(Case::scaled_inside(3, 5, 40, 40, 3));
  EXPECT_EQ(info.terms, 0);
  EXPECT_EQ(info.fp64_entries, 15);
}

TEST_P(Automatic, LargeProductFallsBackByBlocks) {
  const EmulatedGemmInfo info = check(Case::scaled_inside(2100, 3, 9, 40, 1));
  EXPECT_GE(info.terms, 15);
  EXPECT_EQ(info.fp64_entries, kBlock * 3);
  EXPECT_EQ(check(Case::scaled_inside(70, 130, 9, 40, 1)).fp64_entries, kBlock * 130);
}

// Each product is a few units of the last subnormal bit, so rounding them one by one would show.
TEST_P(Automatic, FallBackSurvivesUnderflow) {
  EXPECT_GT(check(Case::scaled_inside(2, 3, 60, 40, 2, -535, -535)).fp64_entries, 0);
}

TEST_P(Automatic, FallBackSurvivesPartialSumsThatOverflow) {
  const Case operands(Buffer::of(DType::f64, {1, 3}, std::array{0x1p900, 0x1.1p200, 0x1p-100}),
                      Buffer::of(DType::f64, {3, 1}, std::array{0x1p124, -0x1p824, 0x1p1000}));
  const auto [c, info] = operands.run({}, context());
  EXPECT_EQ(info.fp64_entries, 1);
  EXPECT_EQ(c[0], -0x1p1020);
}

TEST_P(Automatic, LargeRangesOfExponents) {
  for (int round = 0; round < 150; ++round) {
    SCOPED_TRACE(round);
    const int within = 1 << test::uniform(random_, 0, 9);
    const int zeros = test::uniform(random_, 0, 3), bits = test::uniform(random_, 1, 80);
    std::array<int, 10> scales{};
    for (int& scale : scales) scale = test::uniform(random_, -1080, 1023) >> round % 3;
    const auto draw = [&](int64_t line, int64_t) {
      const double x = std::round(std::ldexp(fraction(random_), bits));
      const int exponent = scales[line] - bits - test::uniform(random_, 0, within - 1);
      return test::uniform(random_, 0, 3) < zeros ? 0 : std::ldexp(x, exponent);
    };
    const Case operands(4, 5, test::uniform(random_, 1, 90), draw,
                        [&](int64_t col, int64_t l) { return draw(5 + col, l); });
    check(operands);
    // A given number of terms promises only its own bound, and may overflow where that allows it.
    const Options options{static_cast<EmulationScheme>(round % 3), 6 + round % 11, round % 6 == 2};
    const auto [c, info] = operands.run_and_compare(options, context());
    if (info.error_bound < 1) {
      EXPECT_TRUE(operands.is_within(c, info.error_bound));
    }
  }
}

TEST_P(Automatic, LargeVectors) {
  const auto files = test::read_vectors("gemm");
  if (files.empty()) GTEST_SKIP() << "no conformance vectors";
  for (const auto& [name, text, numbers, tensors] : files) {
    SCOPED_TRACE(name);
    const Case operands(tensors.at("A"), tensors.at("B"));
    const Result result = operands.run_and_compare({}, context());
    const bool finite = !name.starts_with("nonfinite");
    const Buffer& expected = tensors.at(finite ? "C_exact" : "C_netlib");
    for (int64_t at = 0; at < expected.size(); ++at) {
      EXPECT_EQ(std::isnan(result.c[at]), std::isnan(expected[at])) << at;
      if (std::isinf(result.c[at]) || std::isinf(expected[at])) {
        EXPECT_EQ(result.c[at], expected[at]) << at;
      }
    }
    if (!finite) continue;
    EXPECT_TRUE(operands.is_correctly_rounded(expected));  // so our reference is the vectors' own
    EXPECT_TRUE(operands.keeps_guarantee(result));
  }
}

TILEWRIGHT_TEST_ON_TARGETS(Automatic);

}  // namespace
}  // namespace tilewright::emulation
