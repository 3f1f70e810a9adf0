// The primitives of simd/generic.h with RVV 1.0, at one vector length. The compiler is told that
// length, and then converts between its own vectors and RVV's sizeless types.
//
// V has no fp16 conversions, so those stay in integers.
#pragma once

#include <riscv_vector.h>

#include "simd/generic.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {
namespace rvv {

static_assert(__riscv_v_fixed_vlen == 8 * kBytes);

// vfmin and vfmax treat NaN otherwise than min and max do.
using generic::fraction, generic::keep, generic::kRegisterTableSize, generic::low_bytes,
    generic::low_halves, generic::max, generic::min, generic::order_stores, generic::reciprocal,
    generic::rough_reciprocal, generic::scale_by_whole_part, generic::store_past_cache,
    generic::to_f16, generic::zero_extend;

// These move bytes, since cores may trap on elements that are not aligned.
template <class V>
TILEWRIGHT_INLINE V load_first(const void* from, int bytes) {
  const auto* source = static_cast<const std::uint8_t*>(from);
  if constexpr (sizeof(V) == kBytes) {
    const vuint8m1_t zeros = __riscv_vmv_v_x_u8m1(0, kBytes);
    const Words v = __riscv_vreinterpret_u32m1(__riscv_vle8_tu(zeros, source, bytes));
    return as<V>(v);
  } else {
    const vuint8mf2_t zeros = __riscv_vmv_v_x_u8mf2(0, sizeof(V));
    const Halves v = __riscv_vreinterpret_u16mf2(__riscv_vle8_tu(zeros, source, bytes));
    return as<V>(v);
  }
}

template <class V>
TILEWRIGHT_INLINE void store_first(void* to, V v, int bytes) {
  auto* target = static_cast<std::uint8_t*>(to);
  if constexpr (sizeof(V) == kBytes) {
    __riscv_vse8(target, __riscv_vreinterpret_v_u32m1_u8m1(as<Words>(v)), bytes);
  } else {
    __riscv_vse8(target, __riscv_vreinterpret_v_u16mf2_u8mf2(as<Halves>(v)), bytes);
  }
}

// The lower or the upper half of each word. With its fields moved into place, a half is 2^-112
// times its value, subnormal or not: RISC-V never flushes.
TILEWRIGHT_INLINE Vec from_f16_in_words(Words v, int upper) {
  const Words moved = as<Words>(as<IntVec>(v << 16 * (1 - upper)) >> 3) & 0x8FFFE000;
  const auto finite = as<Words>(as<Vec>(moved) * 0x1p112F);
  return as<Vec>((moved & 0x0F800000) == 0x0F800000 ? finite | 0x7F800000 : finite);
}
TILEWRIGHT_INLINE Vec from_f16(Halves v) { return from_f16_in_words(zero_extend(v), 0); }

TILEWRIGHT_INLINE uint32_t bits_of(vbool32_t mask) {
  return __riscv_vmv_x(__riscv_vreinterpret_v_b32_u8m1(mask)) & ((1U << kLanes) - 1);
}
TILEWRIGHT_INLINE uint32_t less_bits(Vec a, Vec b) {
  return bits_of(__riscv_vmflt_vv_f32m1_b32(a, b, kLanes));
}
TILEWRIGHT_INLINE uint32_t equal_bits(Vec a, Vec b) {
  return bits_of(__riscv_vmfeq_vv_f32m1_b32(a, b, kLanes));
}

TILEWRIGHT_INLINE Vec clamp_magnitude(Vec v, float limit) {
  return __riscv_vfmax_vf_f32m1(__riscv_vfmin_vf_f32m1(v, limit, kLanes), -limit, kLanes);
}

TILEWRIGHT_INLINE Vec sqrt(Vec v) { return __riscv_vfsqrt_v_f32m1(v, kLanes); }

template <int Size>
class Table {
 public:
  TILEWRIGHT_INLINE explicit Table(const float* entries) : entries_(entries) {}

  TILEWRIGHT_INLINE Vec operator[](IntVec index) const {
    if constexpr (Size == kLanes) {
      return __riscv_vrgather_vv_f32m1(load(entries_), as<Words>(index), kLanes);
    } else {
      return __riscv_vluxei32_v_f32m1(entries_, as<Words>(index) << 2, kLanes);
    }
  }

 private:
  const float* entries_;
};

}  // namespace rvv
}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
