// BLAS's rules, special values, strides and bad arguments.
#include <cfenv>
#include <cmath>

#include "ops/emulated_gemm/case.h"
#include "simd/denormals.h"

namespace tilewright::emulation {
namespace {

using enum EmulationScheme;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Rules : public OnTarget {
 protected:
  static Buffer filled(int64_t m, int64_t n) { return Case::of_fractions(m, 1, n).a; }
};

TEST_P(Rules, AlphaAndBetaFollowTheRoundedProduct) {
  const Case operands = Case::of_fractions(5, 19, 6);
  const Buffer product = operands.run({}, context()).c, before = filled(5, 19);
  Buffer c = before;
  multiply_on({operands.a, operands.b}, {c.tensor()}, {.alpha = -0.3, .beta = 1.7}, context());
  for (int64_t at = 0; at < c.size(); ++at) {
    const volatile double scaled = -0.3 * product[at], kept = 1.7 * before[at];  // and not fused
    EXPECT_EQ(c[at], scaled + kept);
  }
}

TEST_P(Rules, NothingToMultiplyOnlyScalesC) {
  const Buffer before = filled(3, 70);
  for (const auto& [k, alpha] : {std::pair{4, 0.0}, {0, kInfinity}}) {
    const Case nans(Buffer(DType::f64, {3, k}), Buffer(DType::f64, {k, 70}));
    Buffer c = before;
    multiply_on({nans.a, nans.b}, {c.tensor()}, {.alpha = alpha, .beta = 2}, context());
    for (int64_t at = 0; at < c.size(); ++at) EXPECT_EQ(c[at], 2 * before[at]);
    const auto [zeros, info] = nans.run({.alpha = alpha}, context());  // over a C of NaN
    EXPECT_EQ(zeros.values(), std::vector<double>(3 * 70));
    EXPECT_EQ(info.products, 0);
  }
  EXPECT_EQ(Case::of_fractions(0, 3, 4).run({}, context()).info.terms, 0);
  EXPECT_EQ(Case::of_fractions(3, 0, 4).run({}, context()).info.terms, 0);
}

TEST_P(Rules, LargeSetOfStridesGivesTheSameBits) {
  for (const Options& options : {Options{}, {crt, 3}, {classic, 3}}) {
    const Case operands = Case::log_normal(18, 9, 21, 3);
    const Buffer expected = operands.run(options, context()).c;
    for (int i = 0; i < 16; ++i) {
      test::LaidOut a(operands.a, test::kLayouts[i % 4]), b(operands.b, test::kLayouts[i / 4]);
      test::LaidOut c(Buffer(DType::f64, {18, 9}), test::kLayouts[(i + i / 4) % 4]);
      multiply_on({a.tensor(), b.tensor()}, {c.tensor()}, options, context());
      EXPECT_EQ(c.dense().values(), expected.values()) << i;
    }
  }
}

TEST_P(Rules, LargeTriangleLeavesTheOtherAlone) {
  const Case operands = Case::of_fractions(130, 130, 3);
  const Buffer all = operands.run({crt, 5}, context()).c;
  for (const Triangle triangle : {Triangle::upper, Triangle::lower}) {
    for (const test::Layout layout : {test::Layout::dense, test::Layout::swapped}) {
      test::LaidOut c(Buffer(DType::f64, {130, 130}), layout);
      multiply_on({operands.a, operands.b}, {c.tensor()}, {.terms = 5, .triangle = triangle},
                  context());
      const Buffer got = c.dense();
      for (int at = 0; at < got.size(); ++at) {
        const bool inside =
            triangle == Triangle::upper ? at / 130 <= at % 130 : at / 130 >= at % 130;
        ASSERT_TRUE(inside ? got[at] == all[at] : std::isnan(got[at])) << at;
      }
    }
  }
}

TEST_P(Rules, SpecialValuesStayInTheirLines) {
  Case operands = Case::of_fractions(5, 4, 11);
  operands.b.set(2 * 4 + 0, 0);
  const Case clean = operands;
  operands.a.set(1 * 11 + 10, std::nan(""));
  operands.a.set(3 * 11 + 2, kInfinity);  // meets the 0
  operands.b.set(7 * 4 + 2, -kInfinity);
  for (const Options& options : {Options{crt, 15}, {slices, 3}}) {
    const auto [c, info] = operands.run_and_compare(options, context());
    const Buffer without = clean.run(options, context()).c;
    EXPECT_EQ(info.fp64_entries, 4 + 4 + 3);
    for (int at = 0; at < c.size(); ++at) {
      double plain = 0;
      for (int l = 0; l < 11; ++l)
        plain += operands.a[at / 4 * 11 + l] * operands.b[l * 4 + at % 4];
      const double expected = std::isfinite(plain) ? without[at] : plain;
      EXPECT_TRUE(std::isnan(expected) ? std::isnan(c[at]) : c[at] == expected) << at;
    }
  }
}

TEST_P(Rules, ExtremeScalesIgnoreTheCallersModes) {
  std::mt19937 random(2);
  const auto draw = [&](int64_t line, int64_t) {
    constexpr double kScales[] = {0, 0x1p-1060, 0x1p-530, 1, 0x1p1023};
    return kScales[line] * fraction(random);
  };
  const Case operands(5, 5, 12, draw, draw);
  const Result result = operands.run_and_compare({}, context());
  EXPECT_TRUE(operands.keeps_guarantee(result));
  EXPECT_TRUE(std::isinf(result.c[24]));

  [[maybe_unused]] const simd::FlushToZero flush;
  std::fesetround(FE_UPWARD);
  const Buffer c = operands.run({}, context()).c;
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(c == result.c);
}

TILEWRIGHT_TEST_ON_TARGETS(Rules);

TEST(EmulatedGemm, RefusesBadArguments) {
  Buffer square(DType::f64, {2, 2}), wide(DType::f64, {2, 3}), c = wide, f32(DType::f32, {2, 2});
  const auto refuses = [&](const EmulatedGemmInputs& inputs, const Options& options,
                           std::string_view text) {
    return test::is_refused([&] { emulated_gemm(inputs, {c.tensor()}, options); }, text);
  };
  EXPECT_TRUE(refuses({f32, wide}, {}, "emulated_gemm: a must be float64, got float32"));
  EXPECT_TRUE(refuses({wide, wide}, {}, "b must have shape [k = 3, n], got [2, 3]"));
  EXPECT_TRUE(refuses({square, square}, {}, "c must have shape [m = 2, n = 2]"));
  EXPECT_TRUE(refuses({square, c}, {}, "c must not overlap b"));
  EXPECT_TRUE(refuses({square, wide}, {crt, 0}, "from 1 to 32 moduli, got 0"));
  EXPECT_TRUE(refuses({square, wide}, {crt, 33}, "from 1 to 32 moduli, got 33"));
  EXPECT_TRUE(refuses({square, wide}, {slices, 17}, "from 1 to 16 splits, got 17"));
  EXPECT_TRUE(refuses({square, wide}, {classic}, "terms must be given"));
  EXPECT_TRUE(refuses({square, wide}, {slices, 2, true}, "prune needs the scheme classic"));
  EXPECT_TRUE(refuses({square, wide}, {.triangle = Triangle::upper}, "c must be square"));
  const double one = 1;
  EXPECT_TRUE(refuses({view(&one, {2, int64_t{1} << 32}, {0, 0}), wide}, {}, "less than 2^32"));
}

}  // namespace
}  // namespace tilewright::emulation
