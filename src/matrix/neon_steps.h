// NEON's int8 steps for matrix/register_tiles.h.
#pragma once

#include "matrix/blocks.h"
#include "simd/neon_instructions.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

// Without sdot, both sides go to 16 bits: A when a stage writes it, and B in registers.
struct LongProducts {
  static constexpr DType kA = DType::i16, kB = DType::i8;
  static constexpr int kParts = 2;
  using Words = simd::Words;
  using Sum = Words;

  // A vector is stored value by value, and not column by column.
  TILEWRIGHT_INLINE static Words encode(Words b) {
    constexpr uint8x16_t kTransposed{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return simd::as<Words>(vqtbl1q_u8(simd::as<uint8x16_t>(b), kTransposed));
  }
  TILEWRIGHT_INLINE static Words widen(Words b, int part) {
    const auto bytes = simd::as<int8x16_t>(b);
    return simd::as<Words>(part == 0 ? vmovl_s8(vget_low_s8(bytes)) : vmovl_high_s8(bytes));
  }
  TILEWRIGHT_INLINE static Sum multiply_add(Sum sum, auto a, Words b) {
    return simd::add_long_products(sum, a, b);
  }
};

struct SignedDot {
  static constexpr DType kA = DType::i8, kB = DType::i8;
  using Sum = simd::Words;

  TILEWRIGHT_INLINE static Sum multiply_add(Sum sum, auto a, simd::Words b) {
    return simd::dot_signed_bytes(sum, a, b);
  }
};

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
