#include "ops/emulated_gemm/moduli.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

namespace tilewright::emulation {
namespace {

// An unsigned integer of 256 bits, with the little that the constants need. P outgrows __int128 at
// 17 moduli.
class Wide {
 public:
  Wide times(uint32_t factor) const {
    Wide result = *this;
    uint64_t carry = 0;
    for (uint32_t& word : result.words_) {
      carry += uint64_t{word} * factor;
      word = static_cast<uint32_t>(carry);
      carry >>= 32;
    }
    return result;
  }

  // The quotient and the remainder.
  std::pair<Wide, uint32_t> over(uint32_t divisor) const {
    Wide result = *this;
    uint64_t rest = 0;
    for (uint32_t& word : std::views::reverse(result.words_)) {
      rest = rest << 32 | word;
      word = static_cast<uint32_t>(rest / divisor);
      rest %= divisor;
    }
    return {result, static_cast<uint32_t>(rest)};
  }

  Wide less_one() const {
    Wide result = *this;
    for (uint32_t& word : result.words_) {
      if (word-- != 0) break;
    }
    return result;
  }

  int length() const {
    int bits = 32 * std::ssize(words_);
    while (bits > 0 && !bit(bits - 1)) --bits;
    return bits;
  }

  // The `count` bits below position `end`, with zeros below position 0.
  uint64_t field(int end, int count) const {
    uint64_t value = 0;
    for (int at = end - 1; at >= end - count; --at) value = 2 * value + (at >= 0 && bit(at));
    return value;
  }

 private:
  bool bit(int at) const { return (words_[at / 32] >> at % 32 & 1) != 0; }

  std::array<uint32_t, 8> words_{1};
};

uint32_t inverse_of(uint32_t value, uint32_t modulus) {
  uint32_t inverse = 1;
  while (inverse * value % modulus != 1) ++inverse;
  return inverse;
}

Basis make_basis(int count) {
  Basis basis{};
  Wide product;
  // From 256 down, each number that is coprime to those before it.
  for (uint32_t p = 256; basis.count < count; --p) {
    if (std::gcd(product.over(p).second, p) != 1) continue;
    basis.moduli[basis.count++] = static_cast<int>(p);
    product = product.times(p);
  }

  const int length = product.length();
  basis.limbs = ceil_div(length, kLimbBits);
  basis.padding = basis.limbs * kLimbBits - length;
  const auto cut = [&](const Wide& value, double* limbs) {
    for (int t = 0; t < basis.limbs; ++t)
      limbs[t] = static_cast<double>(value.field(length - t * kLimbBits, kLimbBits));
  };
  cut(product, basis.product);
  for (int i = 0; i < count; ++i) {
    const uint32_t p = basis.moduli[i];
    const Wide others = product.over(p).first;
    cut(others.times(inverse_of(others.over(p).second, p)), basis.weights[i]);
  }

  const Wide limit = product.less_one().over(2).first.times(1023).over(1024).first;
  basis.limit = {limit.length(), limit.field(limit.length(), 64)};
  return basis;
}

}  // namespace

const Basis& basis_of(int count) {
  static const auto all = [] {
    std::array<Basis, kMaxModuli> bases{};
    std::ranges::generate(bases, [moduli = 0]() mutable { return make_basis(++moduli); });
    return bases;
  }();
  return all[count - 1];
}

}  // namespace tilewright::emulation
