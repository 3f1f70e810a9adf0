// A fixed-point accumulator that is wide enough for any product of doubles, after Kulisch.
#include "ops/emulated_gemm/reference.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tilewright::emulation {
namespace {

// Digits are 16 bits, kept in int64 so that carries can wait until the end.
constexpr int kDigitBits = 16, kLowestBit = -2272, kDigits = 280;
using Digits = std::array<int64_t, kDigits>;

// Leaves every digit but the last in [0, 2^16).
void carry(Digits& digits) {
  for (int i = 0; i + 1 < kDigits; ++i) {
    digits[i + 1] += digits[i] >> kDigitBits;
    digits[i] &= (1 << kDigitBits) - 1;
  }
}

void add_product(Digits& digits, double a, double b) {
  int of_a = 0, of_b = 0;
  const auto x = static_cast<int64_t>(std::ldexp(std::frexp(std::abs(a), &of_a), 53));
  const auto y = static_cast<int64_t>(std::ldexp(std::frexp(std::abs(b), &of_b), 53));
  const int bit = of_a + of_b - 106 - kLowestBit, sign = (a < 0) == (b < 0) ? 1 : -1;
  __extension__ auto rest = static_cast<unsigned __int128>(x) * y << bit % kDigitBits;
  for (int i = bit / kDigitBits; rest != 0; ++i, rest >>= kDigitBits)
    digits[i] += sign * static_cast<int64_t>(rest & 0xFFFF);
}

// The bits [low, high) of a carried, non-negative number, as the value that they stand for.
long double bits_of(const Digits& digits, int low, int high) {
  uint64_t value = 0;
  for (int bit = high - 1; bit >= low; --bit)
    value = 2 * value + (bit >= 0 ? digits[bit / kDigitBits] >> bit % kDigitBits & 1 : 0);
  return std::ldexp(static_cast<long double>(value), low + kLowestBit);
}

}  // namespace

ExactEntry exact_entry(Lines a, Lines b, int64_t row, int64_t col) {
  Digits digits{};
  long double magnitude = 0;
  for (int64_t l = 0; l < a.cols; ++l) {
    add_product(digits, a(row, l), b(col, l));
    magnitude += std::abs(static_cast<long double>(a(row, l)) * b(col, l));
  }
  carry(digits);
  const int sign = digits.back() < 0 ? -1 : 1;
  for (int64_t& digit : digits) digit *= sign;
  carry(digits);

  const auto is_set = [](int64_t digit) { return digit != 0; };
  const auto top = std::find_if(digits.rbegin(), digits.rend(), is_set);
  if (top == digits.rend()) return {0, 0, 0, magnitude};
  const int end = static_cast<int>(digits.rend() - top - 1) * kDigitBits + std::ilogb(*top) + 1;
  const int cut = std::max(end - 63, 0);
  const long double high = bits_of(digits, cut, end), low = bits_of(digits, cut - 63, cut);
  // One more bit, set if anything below is, makes the conversion round as the whole number would.
  const bool inexact = low != 0 || std::any_of(&digits[0], &digits[cut / kDigitBits], is_set);
  const long double sticky = inexact ? std::ldexp(0.5L, cut + kLowestBit) : 0;
  return {static_cast<double>(sign * (high + sticky)), sign * high, sign * low, magnitude};
}

}  // namespace tilewright::emulation
