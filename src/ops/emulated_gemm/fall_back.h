// The fall-back: entries of A B in FP64, for special values and for data that no moduli serve. CUDA
// kernels share this file.
//
// A plain DGEMM would do for neither promise. Its error can reach k u, and its bits follow the
// device. Here products are summed in chains of at most sqrt(k), and the chains are added without
// loss.
#pragma once

#include <limits>

#include "ops/emulated_gemm/line.h"

namespace tilewright::emulation {

inline constexpr int kLowestBit = -1074;  // of the least subnormal

inline int chain_for(int64_t k) {
  return lesser(static_cast<int>(std::sqrt(static_cast<double>(k))), kMaxChain);
}

// Relative to |A| |B|. A chain rounds once per product, and the total once more. The rest is of
// second order.
inline double fp64_error_bound(int64_t k) { return (chain_for(k) + 1.5) * kUnitRoundoff; }

// One entry, with the exponents kept apart so that nothing overflows or underflows on the way.
// a(l) and b(l) are its lines' values.
template <class A, class B>
TILEWRIGHT_HOST_DEVICE double dot_at_any_scale(A a, B b, int64_t k) {
  const auto for_each_product = [&](const auto& use) {
    for (int64_t l = 0; l < k; ++l) {
      int of_a = 0, of_b = 0;
      const double fraction = std::frexp(a(l), &of_a) * std::frexp(b(l), &of_b);
      if (fraction != 0) use(fraction, of_a + of_b);
    }
  };
  int top = 2 * kLowestBit;
  for_each_product([&](double /*fraction*/, int exponent) { top = greater(top, exponent); });
  double high = 0, low = 0;
  for_each_product([&](double fraction, int exponent) {
    const double x = std::ldexp(fraction, exponent - top), sum = high + x;
    low += std::abs(high) >= std::abs(x) ? (high - sum) + x : (x - sum) + high;
    high = sum;
  });
  return std::ldexp(high + low, top);
}

// An entry from the sum of its chains, or from again() if the range of doubles has harmed that.
template <class Again>
TILEWRIGHT_HOST_DEVICE double settled(double sum, const Line& a, const Line& b, Again again) {
  // Above this, what 2^32 products lose to underflow is far below the entry's last bit.
  constexpr double kUnharmed = 0x1p-970;
  const bool underflows = a.lowest_bit + b.lowest_bit < kLowestBit && std::abs(sum) < kUnharmed;
  if (a.finite && b.finite && (underflows || !std::isfinite(sum))) return again();
  // Which of several NaNs survives a sum depends on the device.
  return std::isnan(sum) ? std::numeric_limits<double>::quiet_NaN() : sum;
}

}  // namespace tilewright::emulation
