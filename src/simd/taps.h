// Helpers for the loads and stores of a stencil. Unlike most of this folder, this header may be
// included at any level, or at none.
#pragma once

#include "core/integer.h"

#if defined(__AVX512F__)
#include "simd/x86_intrinsics.h"
#endif

namespace tilewright::simd {

// The same pointer, which the compiler must now keep as it is. It would otherwise give each tap of
// a stencil an address of its own, far more than there are registers.
template <class T>
TILEWRIGHT_INLINE T* anchored(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// Whether to load aligned vectors and slide across them. Every unaligned load of 512 bits straddles
// two cache lines, which halves its rate.
template <class V>
inline constexpr bool kSlides = false;

// Lanes `Lanes` onwards of `low`, and then the first ones of `high`.
template <int Lanes, class V>
V slide(V low, V high);

// Whether a vector is a whole cache line, which can then be written without being fetched.
template <class V>
inline constexpr bool kFillsLine = false;

// Stores such a vector past the caches. order_stores() must follow before another thread reads it.
template <class V>
void store_line(double* line, V values);

#if defined(__AVX512F__)

using EightDoubles = double __attribute__((vector_size(64)));

template <>
inline constexpr bool kSlides<EightDoubles> = true;

template <>
inline constexpr bool kFillsLine<EightDoubles> = true;

TILEWRIGHT_INLINE void store_line(double* line, EightDoubles values) {
  _mm512_stream_pd(line, values);
}

template <int Lanes>
TILEWRIGHT_INLINE EightDoubles slide(EightDoubles low, EightDoubles high) {
  const __m512i slid =
      _mm512_alignr_epi64(_mm512_castpd_si512(high), _mm512_castpd_si512(low), Lanes);
  return _mm512_castsi512_pd(slid);
}

#endif

}  // namespace tilewright::simd
