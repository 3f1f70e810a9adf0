// Vectors for code that is written once for T = float and double.
#pragma once

#include "simd/doubles.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

template <class T>
using Reals = std::conditional_t<std::is_same_v<T, double>, Doubles, Vec>;

template <class T>
inline constexpr int kLanesOf = kBytes / sizeof(T);

// Transposes each of the N x N squares of T that lie side by side in `rows`.
template <class T, int N, int Size = N / 2>
TILEWRIGHT_INLINE void transpose_squares(Words (&rows)[N]) {
  constexpr int kWords = Size * kLanes / kLanesOf<T>;
#pragma GCC unroll 16
  for (int i = 0; i < N; ++i) {
    if ((i & Size) == 0) detail::swap_blocks<kWords>(rows[i], rows[i + Size], detail::Lanes{});
  }
  if constexpr (Size > 1) transpose_squares<T, N, Size / 2>(rows);
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
