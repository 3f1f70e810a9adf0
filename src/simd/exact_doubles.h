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

// x 2^e, rounded once, for an integer e of any size and an x that is 0 or at least 1 in size.
TILEWRIGHT_INLINE Doubles times_two_to(Doubles x, Doubles e) {
#if defined(__AVX512F__) && TILEWRIGHT_VECTOR_BYTES == 64
  return _mm512_scalef_pd(x, e);
#else
  const Doubles first = clamp(e, -1022, 1023), second = clamp(e - first, -1022, 1023);
  return x * as<Doubles>(as<Quads>(first + (kIntegerShift + 1023)) << 52) *
         as<Doubles>(as<Quads>(second + (kIntegerShift + 1023)) << 52);
#endif
}

// With one rounding. On x86 without FMA, that takes a call into libm.
TILEWRIGHT_INLINE Doubles fused_multiply_add(Doubles a, Doubles b, Doubles c) {
#if defined(__AVX512F__) && TILEWRIGHT_VECTOR_BYTES == 64
  return _mm512_fmadd_pd(a, b, c);
#elif defined(__aarch64__) && TILEWRIGHT_VECTOR_BYTES == 16
  return vfmaq_f64(c, a, b);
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

template <int Half, int... Lane>
TILEWRIGHT_INLINE Doubles interleave(Doubles a, Doubles b,
                                     std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b,
                                 ((Half * kDoubleLanes + Lane) / 2 + Lane % 2 * kDoubleLanes)...);
}

}  // namespace detail

// The low word of each lane of a, and then of b.
TILEWRIGHT_INLINE Words low_words(Quads a, Quads b) {
  return detail::even_lanes(as<Words>(a), as<Words>(b), detail::Lanes{});
}

// The signed low `Bits` bits of the even or the odd words. They are put into a double's fraction,
// which takes two instructions where a conversion of this kind takes four.
template <int Bits>
TILEWRIGHT_INLINE Doubles to_doubles(Words v, int odd) {
  constexpr uint64_t kSign = uint64_t{1} << (Bits - 1);
  const int at = Bits <= 20 ? 32 * odd : 0;
  const Quads field = (as<Quads>(v) >> (32 * odd - at)) & (2 * kSign - 1) << at;
  const uint64_t zero = as<uint64_t>(at == 0 ? 0x1p52 : 0x1p20) | kSign << at;
  return as<Doubles>(field ^ zero) - as<double>(zero);
}

// Undoes that division: the lower or the upper half of even[0], odd[0], even[1], odd[1], ...
template <int Half>
TILEWRIGHT_INLINE Doubles interleave(Doubles even, Doubles odd) {
  return detail::interleave<Half>(even, odd, std::make_integer_sequence<int, kDoubleLanes>{});
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
