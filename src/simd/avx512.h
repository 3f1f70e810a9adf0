// The primitives of simd/generic.h with AVX-512 F, BW, DQ and VL.
#pragma once

#include "simd/types.h"
#include "simd/x86_intrinsics.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {
namespace x86_512 {

template <class V>
TILEWRIGHT_INLINE V load_first(const void* from, int bytes) {
  if constexpr (sizeof(V) == 64) {
    return as<V>(_mm512_maskz_loadu_epi8(_bzhi_u64(~0ULL, bytes), from));
  } else {
    return as<V>(_mm256_maskz_loadu_epi8(_bzhi_u32(~0U, bytes), from));
  }
}

template <class V>
TILEWRIGHT_INLINE void store_first(void* to, V v, int bytes) {
  if constexpr (sizeof(V) == 64) {
    _mm512_mask_storeu_epi8(to, _bzhi_u64(~0ULL, bytes), as<__m512i>(v));
  } else {
    _mm256_mask_storeu_epi8(to, _bzhi_u32(~0U, bytes), as<__m256i>(v));
  }
}

TILEWRIGHT_INLINE void store_past_cache(void* to, Vec v) {
  _mm512_stream_ps(static_cast<float*>(to), v);
}
TILEWRIGHT_INLINE void store_past_cache(void* to, Halves v) {
  _mm256_stream_si256(static_cast<__m256i*>(to), as<__m256i>(v));
}
TILEWRIGHT_INLINE void order_stores() { _mm_sfence(); }

TILEWRIGHT_INLINE Words zero_extend(Halves v) {
  return as<Words>(_mm512_cvtepu16_epi32(as<__m256i>(v)));
}
TILEWRIGHT_INLINE Words zero_extend(Bytes v) {
  return as<Words>(_mm512_cvtepu8_epi32(as<__m128i>(v)));
}
TILEWRIGHT_INLINE Halves low_halves(Words v) {
  return as<Halves>(_mm512_cvtepi32_epi16(as<__m512i>(v)));
}
TILEWRIGHT_INLINE Bytes low_bytes(Words v) {
  return as<Bytes>(_mm512_cvtepi32_epi8(as<__m512i>(v)));
}

TILEWRIGHT_INLINE Vec from_f16(Halves v) { return _mm512_cvtph_ps(as<__m256i>(v)); }
TILEWRIGHT_INLINE Halves to_f16(Vec v) {
  return as<Halves>(_mm512_maskz_cvtps_ph(0xFFFF, v, _MM_FROUND_TO_NEAREST_INT));
}

TILEWRIGHT_INLINE Vec keep(uint32_t bits, Vec v) {
  return _mm512_maskz_mov_ps(static_cast<__mmask16>(bits), v);
}
TILEWRIGHT_INLINE uint32_t less_bits(Vec a, Vec b) { return _mm512_cmplt_ps_mask(a, b); }
TILEWRIGHT_INLINE uint32_t equal_bits(Vec a, Vec b) { return _mm512_cmpeq_ps_mask(a, b); }

TILEWRIGHT_INLINE Vec min(Vec a, Vec b) { return _mm512_min_ps(a, b); }
TILEWRIGHT_INLINE Vec max(Vec a, Vec b) { return _mm512_max_ps(a, b); }
TILEWRIGHT_INLINE Vec clamp_magnitude(Vec v, float limit) {
  constexpr int kSmallerMagnitudeWithFirstSign = 0b0010;
  return _mm512_range_ps(v, splat(limit), kSmallerMagnitudeWithFirstSign);
}

TILEWRIGHT_INLINE Vec fraction(Vec t) { return _mm512_reduce_ps(t, _MM_FROUND_TO_NEG_INF); }
TILEWRIGHT_INLINE Vec scale_by_whole_part(Vec x, Vec t) { return _mm512_scalef_ps(x, t); }

TILEWRIGHT_INLINE Vec rough_reciprocal(Vec v) { return _mm512_rcp14_ps(v); }

// One Newton step, because a 512-bit division takes 11 cycles or more on Intel cores.
TILEWRIGHT_INLINE Vec reciprocal(Vec v) {
  const Vec r = rough_reciprocal(v);
  return _mm512_fmadd_ps(r, _mm512_fnmadd_ps(v, r, splat(1)), r);
}

TILEWRIGHT_INLINE Vec sqrt(Vec v) { return _mm512_sqrt_ps(v); }

inline constexpr int kRegisterTableSize = 32;

// A permute and a blend per 32 entries: for small tables, several times faster than a gather.
template <int Size>
class Table {
 public:
  TILEWRIGHT_INLINE explicit Table(const float* entries) {
#pragma GCC unroll 16
    for (int part = 0; part < Size / kLanes; ++part) parts_[part] = load(entries + part * kLanes);
  }

  TILEWRIGHT_INLINE Vec operator[](IntVec index) const {
    Vec result = _mm512_permutex2var_ps(parts_[0], as<__m512i>(index), parts_[1]);
#pragma GCC unroll 8
    for (int part = 2; part < Size / kLanes; part += 2) {
      const Vec found = _mm512_permutex2var_ps(parts_[part], as<__m512i>(index), parts_[part + 1]);
      result = index < part * kLanes ? result : found;
    }
    return result;
  }

 private:
  Vec parts_[Size / kLanes];
};

}  // namespace x86_512
}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
