// Integer helpers that any file may call, at any level.
//
// The linker keeps one copy of an ordinary inline function, such as std::min<int>, and if it is
// the AVX-512 copy then older CPUs crash. These are inlined even at -O0, so they leave no copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#define TILEWRIGHT_INLINE [[gnu::always_inline]] inline

namespace tilewright {

using std::int32_t, std::int64_t, std::size_t, std::uint16_t, std::uint32_t, std::uint64_t;

inline constexpr int kCacheLine = 64;

// [first, end).
struct Range {
  int64_t first, end;

  TILEWRIGHT_INLINE int64_t size() const { return end - first; }
};

template <class T>
TILEWRIGHT_INLINE constexpr T ceil_div(T value, std::type_identity_t<T> step) {
  return (value + step - 1) / step;
}

template <class T>
TILEWRIGHT_INLINE constexpr T round_up(T value, std::type_identity_t<T> step) {
  return ceil_div(value, step) * step;
}

template <class T>
TILEWRIGHT_INLINE constexpr T round_down(T value, std::type_identity_t<T> step) {
  return value / step * step;
}

template <class T>
TILEWRIGHT_INLINE constexpr T lesser(T a, std::type_identity_t<T> b) {
  return b < a ? b : a;
}

template <class T>
TILEWRIGHT_INLINE constexpr T greater(T a, std::type_identity_t<T> b) {
  return a < b ? b : a;
}

}  // namespace tilewright
