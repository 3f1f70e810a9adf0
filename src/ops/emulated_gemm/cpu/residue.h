// Residues of integers of a few words, on the level's integer dot product.
//
// The dot product of the integer's digits with their weights, 2^position mod p, is congruent to it
// and below 2^25. f32 then finds the quotient, and one more dot product takes it off. The quotient
// may be off by one near a tie, but for no modulus by enough to leave int8.
#pragma once

#include "core/levels.h"
#include "ops/emulated_gemm/cpu/stages.h"
#include "simd/int16_dot.h"

#if defined(__x86_64__)
#include "simd/vnni_instructions.h"
#endif

namespace tilewright::emulation {
inline namespace TILEWRIGHT_LEVEL {

using simd::Words;

inline constexpr bool kHasVnni =
    includes(simd::kLevel, Isa::avx2_vnni) || includes(simd::kLevel, Isa::avx512_vnni);

TILEWRIGHT_INLINE Words dot_digits(Words sum, Words digits, uint32_t weights) {
#if defined(__x86_64__)
  if constexpr (kHasVnni) return simd::dot_bytes(sum, digits, Words{} + weights);
#endif
  return sum + simd::dot_int16_pairs(digits, Words{} + weights);
}

// Turns a two's complement integer, low word first, into the digits that the dot product takes:
// unsigned bytes or signed halves. That adds a constant, which Modulus::start takes off again.
template <int Count>
TILEWRIGHT_INLINE void to_digits(Words (&words)[Count]) {
  words[Count - 1] ^= 0x80000000;
  if constexpr (!kHasVnni) {
#pragma GCC unroll 4
    for (Words& word : words) word ^= 0x80008000;
  }
}

// Only the low digit of each word is meaningful.
template <int Count>
TILEWRIGHT_INLINE Words residue(const Words (&digits)[Count], const Modulus& modulus) {
  constexpr float kRoundingShift = 0x1.8p23F;  // leaves the nearest integer in the low bits
  Words sum = Words{} + modulus.start;
#pragma GCC unroll 4
  for (int w = 0; w < Count; ++w) sum = dot_digits(sum, digits[w], modulus.weights[w]);
  const auto quotient =
      simd::convert<simd::Vec>(simd::as<simd::IntVec>(sum)) * modulus.inverse + kRoundingShift;
  return dot_digits(sum, simd::as<Words>(quotient), modulus.negated);
}

// The low bits of `low` under `mask`, and the other bits of `high`.
TILEWRIGHT_INLINE Words spliced(Words low, Words high, uint32_t mask) {
  return (low & mask) | (high & ~mask);
}

TILEWRIGHT_INLINE Words pack_bytes(const Words (&v)[4]) {
  return spliced(spliced(v[0], v[1] << 8, 0xFF), spliced(v[2], v[3] << 8, 0xFF) << 16, 0xFFFF);
}

// Adds a vector from each of four rows of int32 products to the residues at `sums`.
TILEWRIGHT_INLINE void reduce_rows(matrix::BlockC from, const Modulus& modulus, std::byte* sums,
                                   bool accumulate) {
  const Words before = accumulate ? simd::load<Words>(sums) : Words{};
  Words rows[4];
#pragma GCC unroll 4
  for (int r = 0; r < 4; ++r) {
    Words sum[] = {simd::load<Words>(from.row(r))};
    if (accumulate) sum[0] += simd::as<Words>(simd::as<simd::IntVec>(before << (24 - 8 * r)) >> 24);
    to_digits(sum);
    rows[r] = residue(sum, modulus);
  }
  simd::store(sums, pack_bytes(rows));
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::emulation
