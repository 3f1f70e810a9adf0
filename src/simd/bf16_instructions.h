// AVX512-BF16, one wrapper per instruction. Tests put a software model in this file's place.
// All of them treat subnormal inputs and results as zero.
#pragma once

#include "simd/types.h"
#include "simd/x86_intrinsics.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

// vdpbf16ps: each word holds two bf16 values. Adds the upper pair's product, then the lower pair's.
TILEWRIGHT_INLINE Vec dot_bf16_pairs(Vec sum, Words a, Words b) {
  return _mm512_dpbf16_ps(sum, as<__m512bh>(a), as<__m512bh>(b));
}

// vcvtneps2bf16: rounds to nearest even.
TILEWRIGHT_INLINE Halves round_to_bf16(Vec v) { return as<Halves>(_mm512_cvtneps_pbh(v)); }

// vcvtne2ps2bf16, then vpermw: word l holds low[l] and high[l], rounded.
TILEWRIGHT_INLINE Words round_to_bf16_pairs(Vec low, Vec high) {
  const Words order = lane_numbers() | (lane_numbers() + kLanes) << 16;
  return as<Words>(
      _mm512_permutexvar_epi16(as<__m512i>(order), as<__m512i>(_mm512_cvtne2ps_pbh(high, low))));
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
