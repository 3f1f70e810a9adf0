// The vector types of the level that this file is being compiled for, and the operations that the
// compiler's own vector extension expresses well on every target.
//
// The build defines TILEWRIGHT_LEVEL and TILEWRIGHT_VECTOR_BYTES. The inline namespace gives each
// level's functions their own symbols.
#pragma once

#include <utility>

#include "core/integer.h"
#include "tilewright/isa.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

inline constexpr Isa kLevel = Isa::TILEWRIGHT_LEVEL;
inline constexpr int kBytes = TILEWRIGHT_VECTOR_BYTES;
inline constexpr int kLanes = kBytes / 4;
#if defined(__aarch64__) || defined(__riscv_v_fixed_vlen) || TILEWRIGHT_VECTOR_BYTES == 64
inline constexpr int kRegisters = 32;
#elif defined(__riscv)
inline constexpr int kRegisters = 8;  // of four scalar ones each
#else
inline constexpr int kRegisters = 16;
#endif

using Vec = float __attribute__((vector_size(kBytes)));
using IntVec = int32_t __attribute__((vector_size(kBytes)));
using Words = uint32_t __attribute__((vector_size(kBytes)));
using Halves = uint16_t __attribute__((vector_size(kBytes / 2)));  // kLanes 16-bit values
using Bytes = std::uint8_t __attribute__((vector_size(kLanes)));

template <class V = Vec>
TILEWRIGHT_INLINE V load(const void* from) {
  V v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
TILEWRIGHT_INLINE void store(void* to, V v) {
  __builtin_memcpy(to, &v, sizeof v);
}

// The same bits as another type.
template <class To, class From>
TILEWRIGHT_INLINE To as(From v) {
  return __builtin_bit_cast(To, v);
}

// Each lane's value as another type. Floats become integers by truncation.
template <class To, class From>
TILEWRIGHT_INLINE To convert(From v) {
  return __builtin_convertvector(v, To);
}

// x - 0 is x for every x, -0 included, so the subtraction folds away.
TILEWRIGHT_INLINE Vec splat(float x) { return x - Vec{}; }

TILEWRIGHT_INLINE Vec abs(Vec v) { return as<Vec>(as<Words>(v) & 0x7FFFFFFF); }

namespace detail {

using Lanes = std::make_integer_sequence<int, kLanes>;

template <int... Lane>
TILEWRIGHT_INLINE Words lane_numbers(std::integer_sequence<int, Lane...> /*lanes*/) {
  return Words{Lane...};
}

// Exchanges the blocks of `Size` lanes that lie off the diagonal of each 2 x 2 group of blocks.
template <int Size, class V, int... Lane>
TILEWRIGHT_INLINE void swap_blocks(V& a, V& b, std::integer_sequence<int, Lane...> /*lanes*/) {
  const V upper = __builtin_shufflevector(a, b, (Lane & Size ? Lane - Size + kLanes : Lane)...);
  b = __builtin_shufflevector(a, b, (Lane & Size ? Lane + kLanes : Lane + Size)...);
  a = upper;
}

template <int Size, class V, int... Lane>
TILEWRIGHT_INLINE V swap_lanes(V v, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(v, v, (Lane ^ Size)...);
}

}  // namespace detail

// Calls f.operator()<I>() for I = 0 to N - 1, where an instruction needs a constant.
template <int N>
TILEWRIGHT_INLINE void unroll(const auto& f) {
  if constexpr (N > 0) {
    unroll<N - 1>(f);
    f.template operator()<N - 1>();
  }
}

// 0, 1, 2, ...
TILEWRIGHT_INLINE Words lane_numbers() { return detail::lane_numbers(detail::Lanes{}); }

template <int Size = kLanes / 2>
TILEWRIGHT_INLINE void transpose(Words (&rows)[kLanes]) {
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) {
    if ((i & Size) == 0) detail::swap_blocks<Size>(rows[i], rows[i + Size], detail::Lanes{});
  }
  if constexpr (Size > 1) transpose<Size / 2>(rows);
}

template <int Size = kLanes / 2, class V>
TILEWRIGHT_INLINE auto sum_of_lanes(V v) {
  v += detail::swap_lanes<Size>(v, detail::Lanes{});
  if constexpr (Size > 1) {
    return sum_of_lanes<Size / 2>(v);
  } else {
    return +v[0];
  }
}

template <int Size = kLanes / 2, class V>
TILEWRIGHT_INLINE auto max_of_lanes(V v) {
  const V other = detail::swap_lanes<Size>(v, detail::Lanes{});
  v = other > v ? other : v;
  if constexpr (Size > 1) {
    return max_of_lanes<Size / 2>(v);
  } else {
    return +v[0];
  }
}

// Lane l is the sum of the lanes of rows[l]: a transposition that adds as it goes. Changes `rows`.
template <int Size = kLanes / 2>
TILEWRIGHT_INLINE Vec sums_of_lanes(Vec (&rows)[kLanes]) {
#pragma GCC unroll 8
  for (int i = 0; i < Size; ++i) {
    detail::swap_blocks<Size>(rows[i], rows[i + Size], detail::Lanes{});
    rows[i] += rows[i + Size];
  }
  if constexpr (Size > 1) return sums_of_lanes<Size / 2>(rows);
  return rows[0];
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
