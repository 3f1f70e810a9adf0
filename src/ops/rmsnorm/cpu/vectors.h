// What the forward and backward stages share. For files that are compiled per level.
#pragma once

#include "ops/rmsnorm/cpu/stages.h"
#include "simd/convert.h"
#include "simd/elementary.h"

namespace tilewright::norm {
inline namespace TILEWRIGHT_LEVEL {

using simd::kLanes;
using simd::Vec;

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

  // True once in each cache line's worth of a row.
  template <DType T>
  TILEWRIGHT_INLINE bool starts_line() const {
    return first * size_of(T) % kCacheLine == 0;
  }

  // The same columns of a padded row, which needs no mask.
  TILEWRIGHT_INLINE Columns whole() const { return {first, kLanes}; }
};

// `body` is inlined twice, so that the loop's copy has no masks.
template <class Body>
TILEWRIGHT_INLINE void for_columns(int width, const Body& body) {
  int64_t first = 0;
  for (; first + kLanes <= width; first += kLanes) body(Columns{first, kLanes});
  if (first < width) body(Columns{first, static_cast<int>(width - first)});
}

// Covers memory's latency at one core's bandwidth. Hardware prefetchers stop at each page, and
// alone they leave rows beyond the cache 1.5 times slower.
inline constexpr int kAheadBytes = 2048;

// One tensor's rows, of type T, with the distance to what a pass reaches a little later.
template <DType T, class Byte>
class Stream {
 public:
  TILEWRIGHT_INLINE Stream(BasicRows<Byte> rows, int width) : rows_(rows) {
    const int bytes = width * size_of(T);
    if (rows.stride != bytes) ahead_ = rows.stride * ceil_div(kAheadBytes, bytes);
  }

  TILEWRIGHT_INLINE Byte* operator[](int64_t row) const { return rows_[row]; }
  TILEWRIGHT_INLINE void prefetch(int64_t row, Columns at) const {
    __builtin_prefetch(rows_[row] + ahead_ + at.first * size_of(T));
  }

  // These prefetch as they go.
  TILEWRIGHT_INLINE Vec read(int64_t row, Columns at) const {
    prefetch(row, at);
    return at.load<T>(rows_[row]);
  }
  TILEWRIGHT_INLINE void write(int64_t row, Columns at, Vec v) const {
    prefetch(row, at);
    at.store<T>(rows_[row], v);
  }

 private:
  BasicRows<Byte> rows_;
  int64_t ahead_ = kAheadBytes;
};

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
