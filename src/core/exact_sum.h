// A sum of floats with no rounding, so that the order of its terms does not matter.
#pragma once

#include <array>
#include <bit>
#include <cmath>

#include "core/integer.h"

namespace tilewright {

// A float is a 24-bit integer times 2^(exponent - 150). Bin b adds up the terms whose exponent is
// in [64 b, 64 b + 64) as 87-bit integers, which leaves room for 2^40 of them.
class ExactSum {
 public:
  void add(float term) {
    const auto bits = std::bit_cast<uint32_t>(term);
    const uint32_t exponent = bits >> 23 & 0xFF;
    if (exponent == 0xFF) {
      non_finite_ += term;
      return;
    }
    const int64_t fraction = bits & 0x7FFFFF;
    const int64_t mantissa = exponent == 0 ? 2 * fraction : fraction | 0x800000;
    bins_[exponent / 64] += Int128{std::signbit(term) ? -mantissa : mantissa} << exponent % 64;
  }

  void add(const ExactSum& other) {
    for (size_t b = 0; b < bins_.size(); ++b) bins_[b] += other.bins_[b];
    non_finite_ += other.non_finite_;
  }

  double value() const {
    double sum = 0;
    for (size_t b = bins_.size(); b-- > 0;) sum = sum * 0x1p64 + static_cast<double>(bins_[b]);
    return sum * 0x1p-150 + non_finite_;
  }

 private:
  __extension__ using Int128 = __int128;

  std::array<Int128, 4> bins_{};
  float non_finite_ = 0;
};

}  // namespace tilewright
