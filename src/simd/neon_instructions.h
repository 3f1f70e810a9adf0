// NEON's integer and bf16 products, one wrapper per instruction. A level may use only those that it
// has. simd/factors.h says why they are assembly.
#pragma once

#include "simd/factors.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

// smlal and smlal2: `b` is four int16 values and then four more, for the two halves of a's word.
// They take that word from v0 to v15 only.
template <int Index>
TILEWRIGHT_INLINE Words add_long_products(Words sum, Lane<Index> a, Words b) {
  asm volatile(
      "smlal %0.4s, %1.4h, %2.h[%3]\n\t"
      "smlal2 %0.4s, %1.8h, %2.h[%4]"
      : "+&w"(sum)
      : "w"(b), "x"(a.of), "i"(2 * Index), "i"(2 * Index + 1));
  return sum;
}

// From neon-dot on. sdot: adds each word's four products of signed bytes.
template <int Index>
TILEWRIGHT_INLINE Words dot_signed_bytes(Words sum, Lane<Index> a, Words b) {
  asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sum) : "w"(b), "w"(a.of), "i"(Index));
  return sum;
}

// From neon-i8mm on. bfdot: adds each word's two products of bf16 values. It rounds to odd, and
// treats subnormals as zero.
template <int Index>
TILEWRIGHT_INLINE Vec dot_bf16_pairs(Vec sum, Lane<Index> a, Words b) {
  asm volatile("bfdot %0.4s, %1.8h, %2.2h[%3]" : "+w"(sum) : "w"(b), "w"(a.of), "i"(Index));
  return sum;
}

// smmla: each operand is two lines of eight bytes, and word 2 i + j gets the dot product of row i
// and column j.
TILEWRIGHT_INLINE Words add_byte_square(Words sum, Words rows, Words cols) {
  asm volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(rows), "w"(cols));
  return sum;
}

// bfmmla: the same for lines of four bf16 values. It has the bits of two bfdots.
TILEWRIGHT_INLINE Words add_bf16_square(Words sum, Words rows, Words cols) {
  asm volatile("bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sum) : "w"(rows), "w"(cols));
  return sum;
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
