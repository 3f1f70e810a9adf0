// Operations on f64 vectors that give the same bits on every level, and integers to and from them.
#pragma once

#include "simd/doubles.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

// Where either is NaN, these give b. g++ 12 would compare and blend.
#if defined(__AVX512F__) && TILEWRIGHT_VECTOR_BYTES == 64
TILEWRIGHT_INLINE Doubles smaller(Doubles a, Doubles b) { return _mm512_min_pd(a, b); }
TILEWRIGHT_INLINE Doubles larger(Doubles a, Doubles b) { return _mm512_max_pd(a, b); }
#elif defined(__AVX2__) && TILEWRIGHT_VECTOR_BYTES == 32
TILEWRIGHT_INLINE Doubles smaller(Doubles a, Doubles b) { return _mm256_min_pd(a, b); }
TILEWRIGHT_INLINE Doubles larger(Doubles a, Doubles b) { return _mm256_max_pd(a, b); }
#else
TILEWRIGHT_INLINE Doubles smaller(Doubles a, Doubles b) { return a < b ? a : b; }
TILEWRIGHT_INLINE Doubles larger(Doubles a, Doubles b) { return a > b ? a : b; }
#endif

TILEWRIGHT_INLINE Doubles clamp(Doubles x, double low, double high) {
  return larger(smaller(x, splat_double(high)), splat_double(low));
}

// Adding this to an x with |x| < 2^51 leaves the nearest integer in the low bits.
inline constexpr double kIntegerShift = 0x1.8p52;

TILEWRIGHT_INLINE Doubles nearest_integer(Doubles x) { return (x + kIntegerShift) - kIntegerShift; }

// x 2^e for an integer e of any size, in two steps. It rounds once unless 0 < |x| < 1.
TILEWRIGHT_INLINE Doubles times_two_to(Doubles x, Doubles e) {
  const Doubles first = clamp(e, -1022, 1023), second = clamp(e - first, -1022, 1023);
  return x * as<Doubles>(as<Quads>(first + (kIntegerShift + 1023)) << 52) *
         as<Doubles>(as<Quads>(second + (kIntegerShift + 1023)) << 52);
}

// With one rounding, also where that takes a call into libm.
TILEWRIGHT_INLINE Doubles fused_multiply_add(Doubles a, Doubles b, Doubles c) {
#if defined(__AVX512F__) && TILEWRIGHT_VECTOR_BYTES == 64
  return _mm512_fmadd_pd(a, b, c);
#else
  for (int lane = 0; lane < kDoubleLanes; ++lane)
    c[lane] = __builtin_fma(a[lane], b[lane], c[lane]);
  return c;
#endif
}

namespace detail {

template <int... Lane>
TILEWRIGHT_INLINE Words even_lanes(Words a, Words b,
                                   std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (2 * Lane)...);
}

}  // namespace detail

// The low word of each lane of a, and then of b.
TILEWRIGHT_INLINE Words low_words(Quads a, Quads b) {
  return detail::even_lanes(as<Words>(a), as<Words>(b), detail::Lanes{});
}

// Byte 0, 1, 2 or 3 of each word.
TILEWRIGHT_INLINE IntVec signed_byte(Words v, int byte) {
  return as<IntVec>(v << (24 - 8 * byte)) >> 24;
}

// The lower or the upper half of the lanes. g++ 12 would convert it in two pieces, and join them.
TILEWRIGHT_INLINE Doubles to_doubles(IntVec v, int half) {
#if defined(__AVX512F__) && TILEWRIGHT_VECTOR_BYTES == 64
  return _mm512_cvtepi32_pd(half == 0 ? _mm512_castsi512_si256(as<__m512i>(v))
                                      : _mm512_extracti64x4_epi64(as<__m512i>(v), 1));
#elif defined(__AVX2__) && TILEWRIGHT_VECTOR_BYTES == 32
  return _mm256_cvtepi32_pd(half == 0 ? _mm256_castsi256_si128(as<__m256i>(v))
                                      : _mm256_extracti128_si256(as<__m256i>(v), 1));
#else
  struct Parts {
    int32_t __attribute__((vector_size(kBytes / 2))) of[2];
  };
  return convert<Doubles>(as<Parts>(v).of[half]);
#endif
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
