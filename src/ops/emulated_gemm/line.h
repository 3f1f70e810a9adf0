// What is known of a line, and how a method turns it into integers. CUDA kernels share this file.
//
// All of it comes from maxima and exact sums, so it depends on neither the device nor the order of
// k.
#pragma once

#include <bit>
#include <cmath>

#include "core/host_device.h"
#include "ops/emulated_gemm/moduli.h"

namespace tilewright::emulation {

// 2^e, or the nearest power that is a normal double.
constexpr double two_to(int e) {
  return std::bit_cast<double>(int64_t{lesser(greater(e, -1022), 1023) + 1023} << 52);
}

// 2^e as two factors, since bringing a subnormal line to 2^120 takes more than a double holds.
struct Power {
  constexpr explicit Power(int e)
      : first(two_to(e)), second(two_to(e - lesser(greater(e, -1022), 1023))) {}
  constexpr double times(double x) const { return x * first * second; }

  double first, second;
};

// A line is measured by the integers v = ceil(|x| 2^(kMeasureBits - exponent)).
inline constexpr int kMeasureBits = 15;

// One with a NaN or an infinity counts as a zero line: FP64 computes its entries of C.
struct Line {
  double largest = 0;
  int64_t sum = 0, squares = 0;  // of v and v^2
  std::int16_t exponent = 0;     // the least with largest < 2^exponent
  std::int16_t lowest_bit = 0;   // every value is a multiple of 2^lowest_bit
  bool finite = true;

  constexpr bool is_zero() const { return largest == 0; }
};

// All but the sums, from the largest magnitude and the value of the lowest bit that is set.
TILEWRIGHT_HOST_DEVICE Line line_with(double largest, double finest) {
  if (!std::isfinite(largest) || largest == 0) return {.finite = largest == 0};
  return {.largest = largest,
          .exponent = static_cast<std::int16_t>(std::ilogb(largest) + 1),
          .lowest_bit = static_cast<std::int16_t>(std::ilogb(finest))};
}

// The integers, or for `classic` the values that are cut into digits, are x 2^shift.
struct Scale {
  int shift = 0;
  bool truncates = false;  // rather than rounds
};

// `widest` is the operand's line with the largest value.
class Scaler {
 public:
  Scaler() = default;
  explicit Scaler(const Method& method) : method_(method) {
    if (method.scheme == EmulationScheme::crt && method.terms > 0)
      limit_ = basis_of(method.terms).limit;
  }

  constexpr const Method& method() const { return method_; }

  TILEWRIGHT_HOST_DEVICE Scale of(const Line& line, const Line& widest) const {
    if (line.is_zero() || method_.terms == 0) return {};
    if (method_.scheme == EmulationScheme::classic) return {-widest.exponent};
    if (method_.scheme == EmulationScheme::slices) {
      // The leading digit may be carried into, so it must start at 127 or less.
      const bool crowded = std::ldexp(line.largest, 7 - line.exponent) > 127;
      return {8 * method_.terms - 1 - line.exponent - (crowded ? 1 : 0)};
    }
    // No integer exceeds 2^g v, so by Cauchy-Schwarz no entry of the product exceeds the limit.
    // Where 2^g v is a fraction, rounding up could pass it.
    const int g = limit_.headroom(line.squares);
    return {g + kMeasureBits - line.exponent, g < 0};
  }

 private:
  Method method_{};
  Limit limit_{};
};

// The value of a 1 in the leading digit of `classic`, after scaling.
TILEWRIGHT_HOST_DEVICE double leading_step(const Line& widest) {
  return (widest.is_zero() ? 1 : std::ldexp(widest.largest, -widest.exponent)) / 127;
}

}  // namespace tilewright::emulation
