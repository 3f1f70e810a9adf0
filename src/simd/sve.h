// The primitives of simd/generic.h with SVE, at one vector length. The compiler is told that
// length, and then converts between its own vectors and SVE's sizeless types.
#pragma once

#include <arm_sve.h>

#include "simd/generic.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {
namespace sve {

static_assert(__ARM_FEATURE_SVE_BITS == 8 * kBytes);

using generic::fraction, generic::keep, generic::kRegisterTableSize, generic::max, generic::min,
    generic::order_stores, generic::reciprocal, generic::rough_reciprocal,
    generic::scale_by_whole_part, generic::store_past_cache;

using AllBytes = std::uint8_t __attribute__((vector_size(kBytes)));

// The same register as a type of another size, since NEON's are the low ends of SVE's. Bytes that
// only `To` has are unspecified. g++ 12 would go through memory.
template <class To, class From>
TILEWRIGHT_INLINE To resized(From v) {
  if constexpr (sizeof(To) == sizeof(From)) {
    return as<To>(v);
  } else {
#if defined(__clang__)
    To result{};
    __builtin_memcpy(&result, &v, lesser(sizeof result, sizeof v));
#else
    To result;
    asm("" : "=w"(result) : "0"(v));
#endif
    return result;
  }
}

template <class V>
TILEWRIGHT_INLINE V load_first(const void* from, int bytes) {
  const AllBytes v = svld1_u8(svwhilelt_b8(0, bytes), static_cast<const std::uint8_t*>(from));
  return resized<V>(v);
}

template <class V>
TILEWRIGHT_INLINE void store_first(void* to, V v, int bytes) {
  svst1_u8(svwhilelt_b8(0, bytes), static_cast<std::uint8_t*>(to), resized<AllBytes>(v));
}

TILEWRIGHT_INLINE Words zero_extend(Halves v) {
  return svunpklo_u32(svreinterpret_u16_u32(resized<Words>(v)));
}
TILEWRIGHT_INLINE Words zero_extend(Bytes v) {
  return svunpklo_u32(svunpklo_u16(resized<AllBytes>(v)));
}
TILEWRIGHT_INLINE Halves low_halves(Words v) {
  const svuint16_t halves = svreinterpret_u16_u32(v);
  const Words packed = svreinterpret_u32_u16(svuzp1_u16(halves, halves));
  return resized<Halves>(packed);
}
TILEWRIGHT_INLINE Bytes low_bytes(Words v) { return convert<Bytes>(low_halves(v)); }

// The lower or the upper half of each word.
TILEWRIGHT_INLINE Vec from_f16_in_words(Words v, int upper) {
  return svcvt_f32_f16_x(svptrue_b32(), svreinterpret_f16_u32(v >> 16 * upper));
}
TILEWRIGHT_INLINE Vec from_f16(Halves v) { return from_f16_in_words(zero_extend(v), 0); }
TILEWRIGHT_INLINE Halves to_f16(Vec v) {
  return low_halves(svreinterpret_u32_f16(svcvt_f16_f32_x(svptrue_b32(), v)));
}

TILEWRIGHT_INLINE uint32_t bits_of(svbool_t mask) {
  return svorv_u32(mask, (Words{} + 1) << lane_numbers());
}
TILEWRIGHT_INLINE uint32_t less_bits(Vec a, Vec b) {
  return bits_of(svcmplt_f32(svptrue_b32(), a, b));
}
TILEWRIGHT_INLINE uint32_t equal_bits(Vec a, Vec b) {
  return bits_of(svcmpeq_f32(svptrue_b32(), a, b));
}

TILEWRIGHT_INLINE Vec clamp_magnitude(Vec v, float limit) {
  return svmaxnm_n_f32_x(svptrue_b32(), svminnm_n_f32_x(svptrue_b32(), v, limit), -limit);
}

TILEWRIGHT_INLINE Vec sqrt(Vec v) { return svsqrt_f32_x(svptrue_b32(), v); }

template <int Size>
class Table {
 public:
  TILEWRIGHT_INLINE explicit Table(const float* entries) : entries_(entries) {}

  TILEWRIGHT_INLINE Vec operator[](IntVec index) const {
    return svld1_gather_s32index_f32(svptrue_b32(), entries_, index);
  }

 private:
  const float* entries_;
};

template <>
class Table<kRegisterTableSize> {
 public:
  TILEWRIGHT_INLINE explicit Table(const float* entries) : entries_(load(entries)) {}

  TILEWRIGHT_INLINE Vec operator[](IntVec index) const {
    return svtbl_f32(entries_, as<Words>(index));
  }

 private:
  Vec entries_;
};

}  // namespace sve
}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
