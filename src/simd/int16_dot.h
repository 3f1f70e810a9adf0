// The 16-bit dot products that every x86 level has, for int8 products without VNNI. Elsewhere they
// are spelt out.
#pragma once

#include "simd/types.h"

#if defined(__SSE2__)
#include "simd/x86_intrinsics.h"
#endif

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

using Shorts = std::int16_t __attribute__((vector_size(kBytes)));

// Each word holds two int16 values. The sum of their two products.
TILEWRIGHT_INLINE Words dot_int16_pairs(Words a, Words b) {
#if defined(__AVX512BW__) && TILEWRIGHT_VECTOR_BYTES == 64
  return as<Words>(_mm512_madd_epi16(as<__m512i>(a), as<__m512i>(b)));
#elif defined(__AVX2__) && TILEWRIGHT_VECTOR_BYTES == 32
  return as<Words>(_mm256_madd_epi16(as<__m256i>(a), as<__m256i>(b)));
#elif defined(__SSE2__) && TILEWRIGHT_VECTOR_BYTES == 16
  return as<Words>(_mm_madd_epi16(as<__m128i>(a), as<__m128i>(b)));
#else
  const auto upper = [](Words v) { return as<IntVec>(v) >> 16; };
  return as<Words>(upper(a) * upper(b)) + as<Words>(upper(a << 16) * upper(b << 16));
#endif
}

// The even or the odd bytes, each widened to the 16 bits that it lies in.
TILEWRIGHT_INLINE Words unsigned_bytes(Words v, int odd) { return v >> 8 * odd & 0x00FF00FF; }
TILEWRIGHT_INLINE Words signed_bytes(Words v, int odd) {
  return as<Words>(as<Shorts>(odd != 0 ? v : v << 8) >> 8);
}

// Each 16 bits hold two unsigned bytes in `u` and two signed ones in `s`. The sum of their two
// products, which must fit an int16.
TILEWRIGHT_INLINE Shorts dot_byte_pairs(Words u, Words s) {
#if defined(__AVX512BW__) && TILEWRIGHT_VECTOR_BYTES == 64
  return as<Shorts>(_mm512_maddubs_epi16(as<__m512i>(u), as<__m512i>(s)));
#elif defined(__AVX2__) && TILEWRIGHT_VECTOR_BYTES == 32
  return as<Shorts>(_mm256_maddubs_epi16(as<__m256i>(u), as<__m256i>(s)));
#else
  return as<Shorts>(unsigned_bytes(u, 0)) * as<Shorts>(signed_bytes(s, 0)) +
         as<Shorts>(unsigned_bytes(u, 1)) * as<Shorts>(signed_bytes(s, 1));
#endif
}

// The same value, computed here and now. Integer sums may be reordered, and g++ does so until they
// no longer fit the registers.
TILEWRIGHT_INLINE Words pinned(Words v) {
#if defined(__AVX512BW__) || (defined(__AVX2__) && TILEWRIGHT_VECTOR_BYTES == 32) || \
    (defined(__SSE2__) && TILEWRIGHT_VECTOR_BYTES == 16)
  asm volatile("" : "+v"(v));
#elif defined(__aarch64__)
  asm volatile("" : "+w"(v));
#endif
  return v;
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
