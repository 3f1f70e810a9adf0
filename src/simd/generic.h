// The primitives of simd/vec.h in plain vector arithmetic, at any width. This defines what they
// mean, is the portable level of x86 and RISC-V, and models the wider levels in tests.
#pragma once

#include "core/dtype.h"
#include "simd/types.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {
namespace generic {

// Touches only the first `bytes` bytes, at most sizeof(V); the rest of the vector is 0.
template <class V>
TILEWRIGHT_INLINE V load_first(const void* from, int bytes) {
  V v{};
  __builtin_memcpy(&v, from, bytes);
  return v;
}

template <class V>
TILEWRIGHT_INLINE void store_first(void* to, V v, int bytes) {
  __builtin_memcpy(to, &v, bytes);
}

// A store to an aligned address that need not read the line first, or leave it in any cache. It
// pays for whole lines only. Other threads may see it late, unless order_stores() has followed.
template <class V>
TILEWRIGHT_INLINE void store_past_cache(void* to, V v) {
  store(to, v);
}
TILEWRIGHT_INLINE void order_stores() {}

TILEWRIGHT_INLINE Words zero_extend(Halves v) { return convert<Words>(v); }
TILEWRIGHT_INLINE Words zero_extend(Bytes v) { return zero_extend(convert<Halves>(v)); }
TILEWRIGHT_INLINE Halves low_halves(Words v) { return convert<Halves>(v); }
TILEWRIGHT_INLINE Bytes low_bytes(Words v) { return convert<Bytes>(low_halves(v)); }

TILEWRIGHT_INLINE Vec from_f16(Halves v) {
  const Words bits = zero_extend(v);
  const Words exponent = bits & 0x7C00;
  const Words rebiased = ((bits & 0x7FFF) << 13) + ((127 - 15) << 23);
  const Words subnormal = as<Words>(convert<Vec>(as<IntVec>(bits & 0x3FF)) * 0x1p-24F);
  const Words normal = exponent == 0x7C00 ? rebiased | 0x7F800000 : rebiased;
  return as<Vec>((exponent == 0 ? subnormal : normal) | (bits & 0x8000) << 16);
}

TILEWRIGHT_INLINE Halves to_f16(Vec v) {
  const auto size = as<IntVec>(abs(v));
  const IntVec rebiased = size - ((127 - 15) << 23);
  const Words normal = (as<Words>(rebiased) + 0xFFF + (as<Words>(size) >> 13 & 1)) >> 13;
  // Beside 0.5, a float's last place is that of a subnormal half.
  const Words subnormal = as<Words>(abs(v) + 0.5F) - as<uint32_t>(0.5F);
  const Words beyond = size > 0x7F800000 ? Words{} + 0x7E00 : Words{} + 0x7C00;
  const Words magnitude = rebiased >= 31 << 23 ? beyond : rebiased >= 1 << 23 ? normal : subnormal;
  return low_halves(magnitude | (as<Words>(v) >> 16 & 0x8000));
}

// Lane l of v where bit l is set, else 0: also where v is NaN.
TILEWRIGHT_INLINE Vec keep(uint32_t bits, Vec v) {
  return ((Words{} + 1) << lane_numbers() & bits) != 0 ? v : Vec{};
}

// Bit l is set where a[l] < b[l].
TILEWRIGHT_INLINE uint32_t less_bits(Vec a, Vec b) {
  uint32_t bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= uint32_t{a[lane] < b[lane]} << lane;
  return bits;
}

TILEWRIGHT_INLINE uint32_t equal_bits(Vec a, Vec b) {
  uint32_t bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= uint32_t{a[lane] == b[lane]} << lane;
  return bits;
}

// Where either is NaN, these give b.
TILEWRIGHT_INLINE Vec min(Vec a, Vec b) { return a < b ? a : b; }
TILEWRIGHT_INLINE Vec max(Vec a, Vec b) { return a > b ? a : b; }

// Into [-limit, limit]. A NaN may become anything.
TILEWRIGHT_INLINE Vec clamp_magnitude(Vec v, float limit) {
  return max(min(v, splat(limit)), splat(-limit));
}

// Together these split t, with |t| <= 127, into an integer n and a fraction in [0, 1]: the first
// gives the fraction, the second x 2^n. Adding 1.5 * 2^23 leaves n + 127 in a float's low bits.
inline constexpr float kRoundingShift = 0x1.8p23F + 127;
TILEWRIGHT_INLINE Vec fraction(Vec t) {
  return t - (((t - 0.5F) + kRoundingShift) - kRoundingShift);
}
TILEWRIGHT_INLINE Vec scale_by_whole_part(Vec x, Vec t) {
  return x * as<Vec>(as<Words>((t - 0.5F) + kRoundingShift) << 23);
}

// For finite v. The rough one is good to 14 bits, and exact at 1.
TILEWRIGHT_INLINE Vec reciprocal(Vec v) { return 1.0F / v; }
TILEWRIGHT_INLINE Vec rough_reciprocal(Vec v) { return 1.0F / v; }

TILEWRIGHT_INLINE Vec sqrt(Vec v) {
  for (int lane = 0; lane < kLanes; ++lane) v[lane] = __builtin_sqrtf(v[lane]);
  return v;
}

// Looks each lane up in `Size` floats: kRegisterTableSize, which is the fast case, or a multiple
// of 32.
inline constexpr int kRegisterTableSize = kBytes == 64 ? 32 : 8;

template <int Size>
class Table {
 public:
  TILEWRIGHT_INLINE explicit Table(const float* entries) : entries_(entries) {}

  TILEWRIGHT_INLINE Vec operator[](IntVec index) const {
    Vec result{};
    for (int lane = 0; lane < kLanes; ++lane) result[lane] = entries_[index[lane]];
    return result;
  }

 private:
  const float* entries_;
};

}  // namespace generic
}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
