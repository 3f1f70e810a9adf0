// Moving f32, bf16 and f16 elements between memory and f32 vectors.
#pragma once

#include "core/dtype.h"
#include "simd/vec.h"

#if defined(TILEWRIGHT_BF16_INSTRUCTIONS) && defined(__aarch64__)
#include "simd/arm_bf16.h"
#elif defined(TILEWRIGHT_BF16_INSTRUCTIONS)
#include "simd/bf16_instructions.h"
#endif

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

#if !defined(TILEWRIGHT_BF16_INSTRUCTIONS)

// The upper half of each word is the value, rounded to nearest even. NaNs stay NaNs.
TILEWRIGHT_INLINE Words round_upper_half(Vec v) {
  const auto bits = as<Words>(v);
  const auto is_nan = as<IntVec>(abs(v)) > 0x7F800000;
  return is_nan ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1);
}

TILEWRIGHT_INLINE Halves round_to_bf16(Vec v) { return low_halves(round_upper_half(v) >> 16); }

TILEWRIGHT_INLINE Words round_to_bf16_pairs(Vec low, Vec high) {
  return round_upper_half(low) >> 16 | (round_upper_half(high) & 0xFFFF0000);
}

#endif

// Element<T> converts between kLanes stored values and a Vec.
template <DType T>
struct Element;

template <>
struct Element<DType::f32> {
  using Stored = Vec;
  TILEWRIGHT_INLINE static Vec widen(Vec v) { return v; }
  TILEWRIGHT_INLINE static Vec narrow(Vec v) { return v; }
};

template <>
struct Element<DType::bf16> {
  using Stored = Halves;
  TILEWRIGHT_INLINE static Vec widen(Halves v) { return as<Vec>(zero_extend(v) << 16); }
  TILEWRIGHT_INLINE static Halves narrow(Vec v) { return round_to_bf16(v); }
};

template <>
struct Element<DType::f16> {
  using Stored = Halves;
  TILEWRIGHT_INLINE static Vec widen(Halves v) { return from_f16(v); }
  TILEWRIGHT_INLINE static Halves narrow(Vec v) { return to_f16(v); }
};

// Loads a V where only `bytes` bytes, more than 0, may be read. The rest of it is 0.
template <class V>
TILEWRIGHT_INLINE V load_up_to(const void* from, int64_t bytes) {
  return bytes >= int64_t{sizeof(V)} ? load<V>(from) : load_first<V>(from, static_cast<int>(bytes));
}

// Elements [first, first + kLanes) of a row of `size`, with 0 beyond its end. first < size.
template <DType T>
TILEWRIGHT_INLINE Vec load_floats(const std::byte* row, int64_t first, int64_t size) {
  return Element<T>::widen(load_up_to<typename Element<T>::Stored>(row + first * size_of(T),
                                                                   (size - first) * size_of(T)));
}

template <DType T>
TILEWRIGHT_INLINE void store_floats(std::byte* row, int64_t first, int64_t size, Vec v) {
  std::byte* to = row + first * size_of(T);
  if (size - first >= kLanes) return store(to, Element<T>::narrow(v));
  store_first(to, Element<T>::narrow(v), static_cast<int>(size - first) * size_of(T));
}

// Calls f.operator()<T>() with the floating type that `dtype` names.
template <class F>
TILEWRIGHT_INLINE void with_float_type(DType dtype, const F& f) {
  if (dtype == DType::f32) return f.template operator()<DType::f32>();
  if (dtype == DType::bf16) return f.template operator()<DType::bf16>();
  f.template operator()<DType::f16>();
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
