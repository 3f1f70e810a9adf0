// The three schemes with a given number of terms.
#include <cmath>
#include <numeric>

#include "ops/emulated_gemm/break_even.h"
#include "ops/emulated_gemm/case.h"
#include "ops/emulated_gemm/moduli.h"
#include "ops/emulated_gemm/plan.h"
#include "support/vectors.h"

namespace tilewright::emulation {
namespace {

using enum EmulationScheme;

constexpr Options kOneOfEach[] = {{crt, 9}, {slices, 3}, {classic, 2}, {classic, 3, true}};

class Schemes : public OnTarget {
 protected:
  // The reported bound must hold, and be no more than `most`, so that it says something.
  static void check(const Case& operands, const Options& options, double most) {
    SCOPED_TRACE(testing::Message()
                 << operands.m() << 'x' << operands.n() << 'x' << operands.k() << ", scheme "
                 << static_cast<int>(options.scheme) << " with " << *options.terms);
    const auto [c, info] = operands.run_and_compare(options, context(3));
    EXPECT_EQ(info.terms, options.terms);
    EXPECT_LE(info.error_bound, most);
    EXPECT_TRUE(operands.is_within(c, info.error_bound));
  }
};

TEST_P(Schemes, OddSizesAndLeadingDimensions) {
  const Case operands = Case::of_fractions(7, 61, 68);
  check(operands, {crt, 15}, 2 * kUnitRoundoff);
  check(operands, {slices, 2}, 1e-3);
  check(operands, {classic, 2, true}, 1e-3);
}

TEST_P(Schemes, LargeRangeOfModuli) {
  const Case operands = Case::of_fractions(5, 18, 70);
  for (int moduli = 1; moduli <= kMaxModuli; ++moduli) {
    // A modulus has 7 bits or more, which the two operands share.
    check(operands, {crt, moduli}, std::exp2(10 - 3.8 * moduli) + 1.01 * kUnitRoundoff);
  }
}

TEST_P(Schemes, LargeRangeOfSplits) {
  const Case operands = Case::of_fractions(5, 18, 70);
  for (const int splits : {1, 2, 4, 5, 7, 8, 9, 13, kMaxSplits}) {
    for (const Options& options :
         {Options{slices, splits}, {classic, splits}, {classic, splits, true}})
      check(operands, options, 30 * splits * std::pow(254, -splits) + 5 * kUnitRoundoff);
  }
}

TEST_P(Schemes, LargeSidesSpanBlocksSlicesAndTiles) {
  for (const auto& [m, n, k] : {std::array{1, 1, 1},
                                {65, 33, 3},
                                {31, 257, 65},
                                {33, 2, 1025},
                                {2, 600, 600},
                                {4097, 2, 32},
                                {2, 4097, 32}}) {
    const Case operands = Case::of_fractions(m, n, k);
    for (const Options& options : kOneOfEach) check(operands, options, 1e-3);
  }
}

// With so many moduli nothing is rounded on the way in.
TEST_P(Schemes, ManyModuliRoundFractionsCorrectly) {
  const Case operands = Case::of_fractions(3, 5, 9);
  for (int moduli = 17; moduli <= 24; ++moduli)
    EXPECT_TRUE(operands.is_correctly_rounded(operands.run({crt, moduli}, context()).c)) << moduli;
}

// 2^53 + 1 and 2^53 + 3 lie halfway between doubles, and a far smaller term decides.
TEST_P(Schemes, LateBitsBreakTies) {
  const auto of_a = [](int64_t row, int64_t l) {
    const double values[] = {0x1p27, row % 2 == 0 ? 1.0 : 3.0, 0x1p-30};
    return row < 2 ? values[l] : -values[l];
  };
  const auto of_b = [](int64_t col, int64_t l) {
    const double values[] = {0x1p26, 1, static_cast<double>(col - 1) * 0x1p-30};
    return values[l];
  };
  const Case operands(4, 3, 3, of_a, of_b);
  for (const int moduli : {15, 18, 21, 26, 32}) {
    const Buffer c = operands.run({crt, moduli}, context()).c;
    EXPECT_TRUE(operands.is_correctly_rounded(c)) << moduli;
    EXPECT_EQ(c[2] - c[1], 2);
  }
}

// Parallel lines meet the Cauchy-Schwarz limit, and lines of one value have the longest integers.
TEST_P(Schemes, LargeProductsReachTheLimit) {
  const auto value = [](int64_t line, int64_t l) {
    const double size = 1 - static_cast<double>(line - line % 4) / 44 - 0x1p-53;
    return (line % 2 == 0 ? size : -size) * (line % 4 < 2 || l == 0 ? 1 : 0);
  };
  const Case operands(20, 20, 4, value, value);
  for (int moduli = 1; moduli <= kMaxModuli; ++moduli)
    check(operands, {crt, moduli}, moduli > 1 ? 0.5 : 40);
}

// The digits of this value are 127 and -128, so its products overflow int32 from k = 2^17 on.
TEST_P(Schemes, LargeKIsBeyondInt32) {
  const auto value = [](int64_t, int64_t) { return 0x7E80p-15; };
  const Case operands(1, 2, 140'000, value, value);
  for (const Options& options : {Options{crt, 7}, {slices, 3}})
    EXPECT_TRUE(operands.is_correctly_rounded(operands.run(options, context()).c));
}

// The digests are those of an x86 CPU. Nothing in the operands depends on a library or on rounding.
TEST_P(Schemes, HaveTheSameBitsOnEveryArchitecture) {
  std::mt19937_64 random(5);
  const auto draw = [&](int64_t, int64_t) {
    const uint64_t bits = random();
    const int exponent = -52 - static_cast<int>(bits % 7);
    return std::ldexp(static_cast<double>(static_cast<int64_t>(bits) >> 11), exponent);
  };
  const Case operands(13, 19, 70, draw, draw);
  const std::pair<Options, uint64_t> cases[] = {
      {{}, 1299271448087227907U},
      {{crt, 9}, 16991507512051636018U},
      {{slices, 3}, 2243915733206962257U},
      {{classic, 3}, 7991956816740718711U},
      {{.terms = 12, .alpha = 0.3}, 13141877591564158366U}};
  for (const auto& [options, expected] : cases) {
    const Result result = operands.run(options, context());
    auto digest = static_cast<uint64_t>(result.info.terms);
    for (const double x : result.c.values())
      digest = digest * 0x100000001B3 + std::bit_cast<uint64_t>(x);
    EXPECT_EQ(digest, expected) << "scheme " << static_cast<int>(options.scheme);
  }
}

TEST_P(Schemes, PermutingKKeepsTheBits) {
  const Case operands = Case::log_normal(3, 5, 70, 2);
  std::vector<int64_t> order(operands.k());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(1));
  const Case permuted(
      3, 5, 70, [&](int64_t row, int64_t l) { return operands.a[row * 70 + order[l]]; },
      [&](int64_t col, int64_t l) { return operands.b[order[l] * 5 + col]; });
  for (const Options& options : kOneOfEach)
    EXPECT_TRUE(operands.run(options, context()).c == permuted.run(options, context()).c);
}

TEST_P(Schemes, ARowDoesNotDependOnTheOthers) {
  const Case operands = Case::log_normal(6, 5, 20, 3);
  const Case first(Buffer::of(DType::f64, {1, 20}, std::span(operands.a.values().data(), 20)),
                   operands.b);
  const Buffer all = operands.run({crt, 9}, context()).c, one = first.run({crt, 9}, context()).c;
  for (int col = 0; col < 5; ++col) EXPECT_EQ(all[col], one[col]);
}

TEST_P(Schemes, LargeClassicVectors) {
  const auto files = test::read_vectors("gemm");
  if (files.empty()) GTEST_SKIP() << "no conformance vectors";
  int checked = 0;
  for (const test::VectorFile& file : files) {
    for (int splits = 1; splits <= 8; ++splits) {
      const auto found = file.tensors.find("C_splits" + std::to_string(splits));
      if (found == file.tensors.end()) continue;
      const Buffer c =
          Case(file.tensors.at("A"), file.tensors.at("B")).run({classic, splits}, context()).c;
      double error = 0, size = 0;
      for (int64_t at = 0; at < c.size(); ++at) {
        error = std::hypot(error, c[at] - found->second[at]);
        size = std::hypot(size, found->second[at]);
      }
      EXPECT_LE(error, 2e-15 * size) << file.name << " with " << splits;
      ++checked;
    }
  }
  EXPECT_GT(checked, 0);
}

TILEWRIGHT_TEST_ON_TARGETS(Schemes);

TEST(Moduli, AreThePublishedOnes) {
  const Basis& basis = basis_of(kMaxModuli);
  EXPECT_EQ(basis.moduli[5], 241);
  EXPECT_EQ(basis.moduli[12], 211);
  EXPECT_EQ(basis.moduli[31], 107);
  EXPECT_EQ(basis.limbs, kMaxLimbs);
  // log2 P is 63.6, 117.8 and 155.4.
  EXPECT_EQ(basis_of(8).limit.bits, 63);
  EXPECT_EQ(basis_of(15).limit.bits, 117);
  EXPECT_EQ(basis_of(20).limit.bits, 155);
}

TEST(Moduli, HeadroomIsTight) {
  constexpr uint64_t kLimit = (256 * 255 - 1) / 2 * 1023 / 1024;
  EXPECT_EQ(basis_of(2).limit.headroom(kLimit), 0);
  EXPECT_EQ(basis_of(2).limit.headroom(kLimit + 1), -1);
  EXPECT_EQ(basis_of(2).limit.headroom(kLimit / 16), 2);
  EXPECT_EQ(basis_of(2).limit.headroom(kLimit / 16 + 1), 1);
}

TEST(EmulationPlan, MemoryIsBounded) {
  for (const Method& method : {Method{crt, 15, false}, {crt, 32, false}, {classic, 16, false}}) {
    for (const int64_t side : {int64_t{8192}, int64_t{1} << 31})
      EXPECT_LE(make_plan(method, side, side, side, {2, 1 << 20}).bytes, 800 << 20);
  }
}

TEST(EmulationPlan, OnlyAmxAndLargeShapesBeatDgemm) {
  EXPECT_TRUE(beats_native(1024, 1024, 1024, Isa::amx));
  EXPECT_TRUE(beats_native(8000, 8000, 256, Isa::amx));
  EXPECT_TRUE(beats_native(4096, 4096, 4096, Isa::amx, 24));
  EXPECT_FALSE(beats_native(512, 512, 512, Isa::amx, 20));
  EXPECT_FALSE(beats_native(400, 400, 400, Isa::amx));
  EXPECT_FALSE(beats_native(8000, 64, 8000, Isa::amx));
  EXPECT_FALSE(beats_native(8000, 8000, 8000, Isa::avx512_bf16));
}

}  // namespace
}  // namespace tilewright::emulation
