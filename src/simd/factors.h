// The values of A in a register tile, each of which multiplies whole vectors of B.
//
// x86 broadcasts each from memory, and RVV multiplies by a scalar register. Arm multiplies by a
// lane of another vector, so one load serves 16 bytes of them.
#pragma once

#include "core/dtype.h"
#include "simd/doubles.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

#if defined(__aarch64__)

inline constexpr bool kHasLanes = true;

// Word or double `Index` of each 128 bits.
template <int Index>
struct Lane {
  Words of;
};

#if TILEWRIGHT_VECTOR_BYTES == 16

TILEWRIGHT_INLINE Words load_lanes(const void* from) { return load<Words>(from); }

// These are assembly throughout, and volatile. g++ 12 would copy a lane that several products share
// into a register of its own, and load ahead until the sums no longer fit.
template <int Index>
TILEWRIGHT_INLINE Vec multiply_add(Vec sum, Lane<Index> a, Vec b) {
  asm volatile("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sum) : "w"(b), "w"(a.of), "i"(Index));
  return sum;
}

template <int Index>
TILEWRIGHT_INLINE Doubles multiply_add(Doubles sum, Lane<Index> a, Doubles b) {
  asm volatile("fmla %0.2d, %1.2d, %2.d[%3]" : "+w"(sum) : "w"(b), "w"(a.of), "i"(Index));
  return sum;
}

#else

TILEWRIGHT_INLINE Words load_lanes(const void* from) {
  Words v = svreinterpret_u32_u8(svld1rq_u8(svptrue_b8(), static_cast<const std::uint8_t*>(from)));
  asm volatile("" : "+y"(v));
  return v;
}

// SVE takes a word from z0 to z7 only, and a double from z0 to z15.
template <int Index>
TILEWRIGHT_INLINE Vec multiply_add(Vec sum, Lane<Index> a, Vec b) {
  asm volatile("fmla %0.s, %1.s, %2.s[%3]" : "+w"(sum) : "w"(b), "y"(a.of), "i"(Index));
  return sum;
}

template <int Index>
TILEWRIGHT_INLINE Doubles multiply_add(Doubles sum, Lane<Index> a, Doubles b) {
  asm volatile("fmla %0.d, %1.d, %2.d[%3]" : "+w"(sum) : "w"(b), "x"(a.of), "i"(Index));
  return sum;
}

#endif

// A single word, for the end of a row.
template <DType T>
TILEWRIGHT_INLINE Lane<0> load_factor(const void* from) {
  return {Words{} + load<uint32_t>(from)};
}

#else

inline constexpr bool kHasLanes = false;

template <int Index>
struct Lane;
Words load_lanes(const void* from);

#if defined(__riscv_v_fixed_vlen)

// One value, since RVV has no dot products. It is aligned, or it would be put together from bytes.
template <DType T>
TILEWRIGHT_INLINE auto load_factor(const void* from) {
  if constexpr (T == DType::f32) {
    return load<float>(__builtin_assume_aligned(from, 4));
  } else {
    static_assert(T == DType::i8);
    return static_cast<uint32_t>(load<std::int8_t>(from));
  }
}

TILEWRIGHT_INLINE Vec multiply_add(Vec sum, float a, Vec b) { return sum + a * b; }

#else

template <DType T>
TILEWRIGHT_INLINE Words load_factor(const void* from) {
  return Words{} + load<uint32_t>(from);
}

#endif
#endif

TILEWRIGHT_INLINE Vec multiply_add(Vec sum, Words a, Vec b) { return sum + as<Vec>(a) * b; }

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
