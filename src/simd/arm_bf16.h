// Rounding to bf16, to nearest even, with the conversions of Arm's BF16 extension.
#pragma once

#include "simd/vec.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

#if TILEWRIGHT_VECTOR_BYTES == 16

TILEWRIGHT_INLINE Halves round_to_bf16(Vec v) { return as<Halves>(vcvt_bf16_f32(v)); }

// Word l holds low[l] and high[l].
TILEWRIGHT_INLINE Words round_to_bf16_pairs(Vec low, Vec high) {
  return as<Words>(vzip1q_u16(as<uint16x8_t>(vcvtq_low_bf16_f32(low)),
                              as<uint16x8_t>(vcvtq_low_bf16_f32(high))));
}

#else

TILEWRIGHT_INLINE Halves round_to_bf16(Vec v) {
  return low_halves(svreinterpret_u32_bf16(svcvt_bf16_f32_x(svptrue_b32(), v)));
}

TILEWRIGHT_INLINE Words round_to_bf16_pairs(Vec low, Vec high) {
  const svbool_t all = svptrue_b32();
  return svreinterpret_u32_bf16(svcvtnt_bf16_f32_m(svcvt_bf16_f32_x(all, low), all, high));
}

#endif

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
