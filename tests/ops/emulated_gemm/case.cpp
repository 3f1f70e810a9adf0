#include "ops/emulated_gemm/case.h"

#include <cmath>

namespace tilewright::emulation {
namespace {

Lines rows_of(const Buffer& buffer) {
  const Array array = buffer.array();
  return {reinterpret_cast<const double*>(array.data), array.shape[0], array.shape[1],
          array.strides[0], array.strides[1]};
}

testing::AssertionResult all_entries(const Case& operands, const Buffer& c, const auto& is_right) {
  for (int64_t at = 0; at < c.size(); ++at) {
    const ExactEntry exact = operands.exact(at / operands.n(), at % operands.n());
    if (is_right(c[at], exact)) continue;
    return testing::AssertionFailure()
           << "entry " << at / operands.n() << ", " << at % operands.n() << " is " << c[at]
           << " for " << exact.rounded << ", off by "
           << (c[at] - exact.high - exact.low) / exact.magnitude / kUnitRoundoff << " u |A| |B|";
  }
  return testing::AssertionSuccess();
}

}  // namespace

double fraction(std::mt19937& random) {
  return static_cast<double>(std::uniform_real_distribution<long double>(-1, 1)(random));
}

Case::Case(int64_t m, int64_t n, int64_t k, const Generator& of_a, const Generator& of_b)
    : a(DType::f64, {m, k}, static_cast<int>(k % 2 + 1)),
      b(DType::f64, {k, n}, static_cast<int>(n % 2 + 1)) {
  for (int64_t at = 0; at < m * k; ++at) a.set(at, of_a(at / k, at % k));
  for (int64_t at = 0; at < k * n; ++at) b.set(at, of_b(at % n, at / n));
}

Case Case::of_fractions(int64_t m, int64_t n, int64_t k) { return log_normal(m, n, k, 0); }

Case Case::log_normal(int64_t m, int64_t n, int64_t k, double spread) {
  std::mt19937 random(m + n + k);
  std::normal_distribution<double> normal;
  const auto draw = [&](int64_t, int64_t) {
    const double scale = std::exp(spread * normal(random));
    return scale * fraction(random);
  };
  return {m, n, k, draw, draw};
}

Case Case::scaled_inside(int m, int n, int k, int spread, int rows, int a_bits, int b_bits) {
  std::mt19937 random(7);
  const auto bits = [=](int64_t l) { return static_cast<int>(2 * spread * l / (k - 1)) - spread; };
  return {m, n, k,
          [&](int64_t row, int64_t l) {
            return std::ldexp(fraction(random), a_bits + (row < rows ? bits(l) : 0));
          },
          [&](int64_t, int64_t l) { return std::ldexp(fraction(random), b_bits - bits(l)); }};
}

Result Case::run(const Options& options, const Context& context) const {
  Result result{Buffer(DType::f64, {m(), n()}, 3), {}};
  multiply_on({a, b}, {result.c.tensor(), &result.info}, options, context);
  return result;
}

Result Case::run_and_compare(const Options& options, const Context& context) const {
  const Result result = run(options, context), plain = run(options, kPlainest);
  EXPECT_TRUE(result.c == plain.c);
  EXPECT_EQ(result.info.terms, plain.info.terms);
  EXPECT_EQ(result.info.fp64_entries, plain.info.fp64_entries);
  // Its last bits follow the order in which G was summed.
  if (result.info.error_bound != plain.info.error_bound) {
    EXPECT_NEAR(result.info.error_bound / plain.info.error_bound, 1, 0x1p-10);
  }
  return result;
}

ExactEntry Case::exact(int64_t row, int64_t col) const {
  return exact_entry(rows_of(a), rows_of(b).transposed(), row, col);
}

testing::AssertionResult Case::is_within(const Buffer& c, double bound) const {
  return all_entries(*this, c, [&](double got, const ExactEntry& exact) {
    return got == exact.rounded ||
           std::abs(got - exact.high - exact.low) <= bound * exact.magnitude + 0x1p-1074L;
  });
}

testing::AssertionResult Case::is_correctly_rounded(const Buffer& c) const {
  return all_entries(*this, c,
                     [](double got, const ExactEntry& exact) { return got == exact.rounded; });
}

testing::AssertionResult Case::keeps_guarantee(const Result& result) const {
  const double promised = (std::sqrt(static_cast<double>(k())) + 2) * kUnitRoundoff;
  if (result.info.error_bound <= promised) return is_within(result.c, result.info.error_bound);
  return testing::AssertionFailure() << "the bound is " << result.info.error_bound;
}

}  // namespace tilewright::emulation
