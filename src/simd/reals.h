// Vectors for code that is written once for T = float and double.
#pragma once

#include "simd/doubles.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

template <class T>
using Reals = std::conditional_t<std::is_same_v<T, double>, Doubles, Vec>;

template <class T>
inline constexpr int kLanesOf = kBytes / sizeof(T);

// sum + a * b, here and in sum's own register. Given the expression, g++ interleaves the steps of
// an unrolled loop and copies sums between registers, which costs a tenth of a product's speed.
template <class T>
TILEWRIGHT_INLINE Reals<T> add_product(Reals<T> sum, T a, Reals<T> b) {
#if defined(__AVX512F__) || (defined(__FMA__) && TILEWRIGHT_VECTOR_BYTES <= 32)
  if constexpr (std::is_same_v<T, double>) {
    asm volatile("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a - Reals<T>{}), "v"(b));
  } else {
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a - Reals<T>{}), "v"(b));
  }
  // Given registers to spare, g++ would move a sum into the one that b leaves, and back again.
  if constexpr (kBytes == 64) asm volatile("" : : "v"(b));
  return sum;
#else
  return sum + a * b;
#endif
}

// The same, where AVX-512 broadcasts `a` from memory: no instruction for that, but a load each
// time.
template <class T>
TILEWRIGHT_INLINE Reals<T> add_product_from(Reals<T> sum, const T* a, Reals<T> b) {
#if defined(__AVX512F__) && TILEWRIGHT_VECTOR_BYTES == 64
  // NOLINTNEXTLINE(bugprone-branch-clone): the check does not compare the instructions
  if constexpr (std::is_same_v<T, double>) {
    asm volatile("vfmadd231pd %2%{1to8%}, %1, %0" : "+v"(sum) : "v"(b), "m"(*a));
  } else {
    asm volatile("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(b), "m"(*a));
  }
  asm volatile("" : : "v"(b));
  return sum;
#else
  return add_product(sum, *a, b);
#endif
}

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
