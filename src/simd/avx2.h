// The primitives of simd/generic.h with AVX2, FMA and F16C.
#pragma once

#include "simd/generic.h"
#include "simd/x86_intrinsics.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {
namespace x86_256 {

// vrcpps is no rough_reciprocal: it misses 1 / 1, and SiLU's derivative multiplies that error by z.
using generic::fraction, generic::keep, generic::load_first, generic::kRegisterTableSize,
    generic::reciprocal, generic::rough_reciprocal, generic::scale_by_whole_part,
    generic::store_first;

TILEWRIGHT_INLINE void store_past_cache(void* to, Vec v) {
  _mm256_stream_ps(static_cast<float*>(to), v);
}
TILEWRIGHT_INLINE void store_past_cache(void* to, Halves v) {
  _mm_stream_si128(static_cast<__m128i*>(to), as<__m128i>(v));
}
TILEWRIGHT_INLINE void order_stores() { _mm_sfence(); }

TILEWRIGHT_INLINE Words zero_extend(Halves v) {
  return as<Words>(_mm256_cvtepu16_epi32(as<__m128i>(v)));
}
TILEWRIGHT_INLINE Words zero_extend(Bytes v) {
  return as<Words>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(as<int64_t>(v))));
}

TILEWRIGHT_INLINE Halves low_halves(Words v) {
  const auto low = as<__m256i>(v & 0xFFFF);
  return as<Halves>(
      _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

TILEWRIGHT_INLINE Bytes low_bytes(Words v) {
  const auto halves = as<__m128i>(low_halves(v & 0xFF));
  return as<Bytes>(_mm_cvtsi128_si64(_mm_packus_epi16(halves, halves)));
}

TILEWRIGHT_INLINE Vec from_f16(Halves v) { return _mm256_cvtph_ps(as<__m128i>(v)); }
TILEWRIGHT_INLINE Halves to_f16(Vec v) {
  return as<Halves>(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

TILEWRIGHT_INLINE uint32_t less_bits(Vec a, Vec b) { return _mm256_movemask_ps(as<Vec>(a < b)); }
TILEWRIGHT_INLINE uint32_t equal_bits(Vec a, Vec b) { return _mm256_movemask_ps(as<Vec>(a == b)); }

TILEWRIGHT_INLINE Vec min(Vec a, Vec b) { return _mm256_min_ps(a, b); }
TILEWRIGHT_INLINE Vec max(Vec a, Vec b) { return _mm256_max_ps(a, b); }
TILEWRIGHT_INLINE Vec clamp_magnitude(Vec v, float limit) {
  return max(min(v, splat(limit)), splat(-limit));
}

TILEWRIGHT_INLINE Vec sqrt(Vec v) { return _mm256_sqrt_ps(v); }

// Large tables use scalar loads: vgatherdps is no faster on Zen, or on patched Intel cores.
template <int Size>
class Table : public generic::Table<Size> {
 public:
  TILEWRIGHT_INLINE explicit Table(const float* entries) : generic::Table<Size>(entries) {}
};

template <>
class Table<kRegisterTableSize> {
 public:
  TILEWRIGHT_INLINE explicit Table(const float* entries) : entries_(load(entries)) {}

  TILEWRIGHT_INLINE Vec operator[](IntVec index) const {
    return _mm256_permutevar8x32_ps(entries_, as<__m256i>(index));
  }

 private:
  Vec entries_;
};

}  // namespace x86_256
}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
