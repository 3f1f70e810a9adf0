// What the forward and backward stages share. For files that are compiled per level.
#pragma once

#include "simd/convert.h"
#include "simd/elementary.h"

namespace tilewright::norm {
inline namespace TILEWRIGHT_LEVEL {

using simd::kLanes;
using simd::Vec;

// Covers memory's latency at one core's bandwidth. Hardware prefetchers stop at each page, and
// alone they leave rows beyond the cache up to 1.5 times slower.
inline constexpr int kAheadBytes = 2048;

// One vector's worth of columns. Lanes past a row's end read as 0, and are not written.
struct Columns {
  int64_t first;
  int count;

  template <DType T = DType::f32>
  TILEWRIGHT_INLINE Vec load(const void* row) const {
    return simd::load_floats<T>(static_cast<const std::byte*>(row) + first * size_of(T), 0, count);
  }

  template <DType T = DType::f32>
  TILEWRIGHT_INLINE void store(void* row, Vec v) const {
    put(row, simd::Element<T>::narrow(v));
  }

  // Elements that have their stored form already.
  template <class V>
  TILEWRIGHT_INLINE void put(void* row, V v) const {
    constexpr int kSize = sizeof(V) / kLanes;
    std::byte* to = static_cast<std::byte*>(row) + first * kSize;
    if (count == kLanes) return simd::store(to, v);
    simd::store_first(to, v, count * kSize);
  }

  // Near a row's end this reaches into the rows that follow, if they are dense.
  template <DType T>
  TILEWRIGHT_INLINE void prefetch(const std::byte* row) const {
    __builtin_prefetch(row + first * size_of(T) + kAheadBytes);
  }

  // The same columns of a padded row, which needs no mask.
  TILEWRIGHT_INLINE Columns whole() const { return {first, kLanes}; }
};

// `body` is inlined twice, so that the loop's copy has no masks.
template <class Body>
TILEWRIGHT_INLINE void for_columns(int64_t first, int64_t end, const Body& body) {
  for (; first + kLanes <= end; first += kLanes) body(Columns{first, kLanes});
  if (first < end) body(Columns{first, static_cast<int>(end - first)});
}

// A sum of products in two chains that take turns, since a step of these loops is shorter than the
// latency of a multiply-add.
class DotProduct {
 public:
  TILEWRIGHT_INLINE void add(Vec a, Vec b) {
    const Vec sum = a * b + older_;
    older_ = newer_;
    newer_ = sum;
  }
  TILEWRIGHT_INLINE Vec lanes() const { return older_ + newer_; }

 private:
  Vec older_{}, newer_{};
};

// simd::sigmoid stops falling near 2^-127, which a huge gate would multiply back into view.
TILEWRIGHT_INLINE Vec sigmoid_of(Vec gate) { return gate < -87.0F ? Vec{} : simd::sigmoid(gate); }

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::norm
