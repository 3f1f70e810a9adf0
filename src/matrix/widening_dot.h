// Exact int8 products without VNNI.
//
// vpmaddubsw would saturate on pairs near 127 or -128, so both sides go to 16 bits: A when a stage
// writes it, and B in registers, so that weights stay at a byte each in memory.
#pragma once

#include "matrix/blocks.h"
#include "simd/int16_dot.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

struct WideningDot {
  static constexpr DType kA = DType::i16, kB = DType::i8;
  static constexpr int kParts = 2;
  using Words = simd::Words;
  using Sum = Words;

  // Values 0, 1, 2, 3 are stored as 0, 2, 1, 3: shifts then give the pairs (0, 1) and (2, 3).
  TILEWRIGHT_INLINE static Words encode(Words b) {
    return (b & 0xFF0000FF) | (b << 8 & 0x00FF0000) | (b >> 8 & 0x0000FF00);
  }
  TILEWRIGHT_INLINE static Words widen(Words b, int part) { return simd::signed_bytes(b, part); }
  TILEWRIGHT_INLINE static Sum multiply_add(Sum sum, Words a, Words b) {
    return simd::pinned(sum + simd::dot_int16_pairs(a, b));
  }
};

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
