// The primitives of simd/generic.h with NEON, which every aarch64 CPU has.
#pragma once

#include <arm_neon.h>

#include "simd/generic.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {
namespace neon {

// fmin and fmax treat NaN otherwise than min and max do. The divider works beside the pipes that an
// estimate and its two Newton steps would occupy.
using generic::fraction, generic::keep, generic::load_first, generic::kRegisterTableSize,
    generic::max, generic::min, generic::order_stores, generic::reciprocal,
    generic::rough_reciprocal, generic::scale_by_whole_part, generic::store_first,
    generic::store_past_cache;

TILEWRIGHT_INLINE Words zero_extend(Halves v) { return vmovl_u16(v); }
TILEWRIGHT_INLINE Words zero_extend(Bytes v) {
  return vmovl_u16(vget_low_u16(vmovl_u8(as<uint8x8_t>(vdup_n_u32(as<uint32_t>(v))))));
}
TILEWRIGHT_INLINE Halves low_halves(Words v) { return vmovn_u32(v); }
TILEWRIGHT_INLINE Bytes low_bytes(Words v) {
  const auto halves = as<uint8x8_t>(vmovn_u32(v));
  return as<Bytes>(as<uint32x2_t>(vuzp1_u8(halves, halves))[0]);
}

TILEWRIGHT_INLINE Vec from_f16(Halves v) { return vcvt_f32_f16(as<float16x4_t>(v)); }
TILEWRIGHT_INLINE Halves to_f16(Vec v) { return as<Halves>(vcvt_f16_f32(v)); }

TILEWRIGHT_INLINE uint32_t bits_of(IntVec mask) {
  return vaddvq_u32(as<Words>(mask) & Words{1, 2, 4, 8});
}
TILEWRIGHT_INLINE uint32_t less_bits(Vec a, Vec b) { return bits_of(a < b); }
TILEWRIGHT_INLINE uint32_t equal_bits(Vec a, Vec b) { return bits_of(a == b); }

TILEWRIGHT_INLINE Vec clamp_magnitude(Vec v, float limit) {
  return vmaxnmq_f32(vminnmq_f32(v, splat(limit)), splat(-limit));
}

TILEWRIGHT_INLINE Vec sqrt(Vec v) { return vsqrtq_f32(v); }

template <int Size>
class Table : public generic::Table<Size> {
 public:
  TILEWRIGHT_INLINE explicit Table(const float* entries) : generic::Table<Size>(entries) {}
};

template <>
class Table<kRegisterTableSize> {
 public:
  TILEWRIGHT_INLINE explicit Table(const float* entries)
      : bytes_{{load<uint8x16_t>(entries), load<uint8x16_t>(entries + kLanes)}} {}

  // tbl looks up bytes: those of entry i are 4 i to 4 i + 3.
  TILEWRIGHT_INLINE Vec operator[](IntVec index) const {
    return as<Vec>(vqtbl2q_u8(bytes_, as<uint8x16_t>(as<Words>(index) * 0x04040404 + 0x03020100)));
  }

 private:
  uint8x16x2_t bytes_;
};

}  // namespace neon
}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
