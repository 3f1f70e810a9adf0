// RVV's int8 step for matrix/register_tiles.h.
//
// V has no dot product, so each value is a multiply-add of its own. The widening forms give no more
// sums per register, and would need a B that vmadot cannot share. Shifts take each byte from its
// word instead, which also leaves vtype alone throughout the loop.
#pragma once

#include "matrix/blocks.h"
#include "simd/vec.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

struct ByteByByte {
  static constexpr DType kA = DType::i8, kB = DType::i8;
  static constexpr int kParts = 4;
  using Words = simd::Words;
  using Sum = Words;

  TILEWRIGHT_INLINE static Words widen(Words b, int part) {
    return simd::as<Words>(simd::as<simd::IntVec>(b << (24 - 8 * part)) >> 24);
  }
  // The intrinsic, because clang reorders plain integer sums until they no longer fit the
  // registers.
  TILEWRIGHT_INLINE static Sum multiply_add(Sum sum, uint32_t a, Words b) {
    return __riscv_vmacc_vx_u32m1(sum, a, b, simd::kLanes);
  }
};

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
