// Residues of integers of a few 32-bit words, in integer arithmetic alone.
//
// The dot product of an integer's bytes with their weights, 256^j mod p, is congruent to it and
// below 2^21. For such a number, the product with 2^32 / p, rounded up, gives the exact quotient.
#pragma once

#include "ops/emulated_gemm/cuda/access.cuh"

namespace tilewright::emulation::cuda {

inline constexpr int kMaxWords = 4;  // 32 moduli take integers of 121 bits

// Two's complement, with the low word first.
template <int Words>
using Integer = Vec<uint32_t, Words>;

class Modulus {
 public:
  Modulus() = default;
  explicit Modulus(uint32_t p) : p_(p), reciprocal_(UINT32_MAX / p + 1) {
    uint32_t weight = 1;
    for (int byte = 0; byte < 4 * kMaxWords; ++byte, weight = weight * 256 % p) {
      weights_[byte / 4] |= weight << byte % 4 * 8;
      if (byte % 4 == 3) unsigning_[byte / 4] = p - weight * 128 % p;
    }
  }

  // (x + addend) mod p, in [0, p), for an addend of one byte.
  template <int Words>
  TILEWRIGHT_DEVICE uint32_t residue(const Integer<Words>& x, uint32_t addend) const {
    uint32_t sum = unsigning_[Words - 1] + addend;
#pragma unroll
    for (int w = 0; w < Words; ++w)
      sum = dot_bytes(w + 1 < Words ? x[w] : x[w] ^ 0x80000000, weights_[w], sum);
    return sum - static_cast<uint32_t>(uint64_t{sum} * reciprocal_ >> 32) * p_;
  }

 private:
  uint32_t p_ = 0, reciprocal_ = 0;
  uint32_t weights_[kMaxWords] = {};
  uint32_t unsigning_[kMaxWords] = {};  // takes off what flipping that word's top bit has added
};

// As a kernel's argument, these are read through the constant cache.
struct Moduli {
  Modulus of[kMaxModuli];
};

inline Moduli all_moduli() {
  Moduli moduli;
  for (int i = 0; i < kMaxModuli; ++i) moduli.of[i] = Modulus(basis_of(kMaxModuli).moduli[i]);
  return moduli;
}

// Packs byte(0), byte(1), ..., each of which is below 256.
template <int Bytes, class Byte>
TILEWRIGHT_DEVICE Vec<uint32_t, Bytes / 4> pack_bytes(Byte byte) {
  Vec<uint32_t, Bytes / 4> words{};
#pragma unroll
  for (int i = 0; i < Bytes; ++i) words[i / 4] += byte(i) << i % 4 * 8;
  return words;
}

TILEWRIGHT_DEVICE uint32_t byte_of(uint32_t word, int byte) { return word >> 8 * byte & 0xFF; }

}  // namespace tilewright::emulation::cuda
