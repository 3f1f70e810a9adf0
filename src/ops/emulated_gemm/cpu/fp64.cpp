#include "ops/emulated_gemm/cpu/fp64.h"

#include <cmath>
#include <limits>
#include <span>

namespace tilewright::emulation {
namespace {

using Limits = std::numeric_limits<double>;

constexpr int kLowestBit = Limits::min_exponent - Limits::digits;

// Above this, what 2^32 products lose to underflow is far below the entry's last bit.
constexpr double kUnharmedByUnderflow = 0x1p-970;

int chain_for(int64_t k) {
  return std::min(static_cast<int>(std::sqrt(static_cast<double>(k))), kMaxChain);
}

// One entry, with the exponents kept apart so that nothing overflows or underflows on the way.
double dot_at_any_scale(const Problem& problem, int64_t row, int64_t col) {
  const auto for_each_product = [&](const auto& use) {
    for (int64_t l = 0; l < problem.k(); ++l) {
      int of_a = 0, of_b = 0;
      const double fraction =
          std::frexp(problem.a(row, l), &of_a) * std::frexp(problem.b(col, l), &of_b);
      if (fraction != 0) use(fraction, of_a + of_b);
    }
  };
  int top = 2 * kLowestBit;
  for_each_product([&](double /*fraction*/, int exponent) { top = std::max(top, exponent); });
  double high = 0, low = 0;
  for_each_product([&](double fraction, int exponent) {
    const double x = std::ldexp(fraction, exponent - top), sum = high + x;
    low += std::abs(high) >= std::abs(x) ? (high - sum) + x : (x - sum) + high;
    high = sum;
  });
  return std::ldexp(high + low, top);
}

}  // namespace

// A chain rounds once per product, and the total once more. The rest is of second order.
double fp64_error_bound(int64_t k) { return (chain_for(k) + 1.5) * kUnitRoundoff; }

int64_t multiply_in_fp64(const Fp64Stages& stages, const Problem& problem, const Operands& operands,
                         int64_t row, int64_t col, bool all, double* entries) {
  const auto a = std::span(operands.a.lines).subspan(row, lesser(problem.m() - row, kBlock));
  const auto b = std::span(operands.b.lines).subspan(col, lesser(problem.n() - col, kBlock));
  if (!all && std::ranges::all_of(a, &Line::finite) && std::ranges::all_of(b, &Line::finite))
    return 0;

  alignas(kCacheLine) double sums[kBlock * kBlock];
  stages.multiply(problem.a.block(row, 0, std::ssize(a), problem.k()),
                  problem.b.block(col, 0, std::ssize(b), problem.k()), chain_for(problem.k()),
                  sums);
  int64_t count = 0;
  for (int i = 0; i < std::ssize(a); ++i) {
    for (int j = 0; j < std::ssize(b); ++j) {
      const bool finite = a[i].finite && b[j].finite;
      if ((finite && !all) || !problem.wants(row + i, col + j)) continue;
      double sum = sums[i * kBlock + j];
      const bool underflows =
          a[i].lowest_bit + b[j].lowest_bit < kLowestBit && std::abs(sum) < kUnharmedByUnderflow;
      if (finite && (underflows || !std::isfinite(sum)))
        sum = dot_at_any_scale(problem, row + i, col + j);
      // Which of several NaNs survives a sum depends on the level.
      entries[i * kBlock + j] = std::isnan(sum) ? Limits::quiet_NaN() : sum;
      ++count;
    }
  }
  return count;
}

}  // namespace tilewright::emulation
