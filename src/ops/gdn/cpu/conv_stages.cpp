#include "ops/gdn/cpu/conv_stages.h"

#include "core/dispatch.h"
#include "simd/convert.h"
#include "simd/elementary.h"

namespace tilewright::gdn {
namespace {

using simd::kLanes;
using simd::Vec;

// Independent sums, to cover the latency of each chain of taps.
constexpr int kVectors = 4;

// Only a single vector may be partial.
template <DType T, int Vectors>
TILEWRIGHT_INLINE void convolve_vectors(const Filter& filter, const std::byte* x, int64_t stride,
                                        int col, int cols, std::byte* y) {
  const int end = Vectors > 1 ? col + Vectors * kLanes : cols;
  Vec sums[Vectors];
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) sums[v] = simd::load(filter.taps.data + col + v * kLanes);
  for (int tap = 1; tap <= filter.width; ++tap, x += stride) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const int at = col + v * kLanes;
      sums[v] += simd::load_floats<T>(x, at, end) * simd::load(filter.taps.row(tap) + at);
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) {
    simd::store_floats<T>(y, col + v * kLanes, end, filter.silu ? simd::silu(sums[v]) : sums[v]);
  }
}

template <DType T>
void convolve_as(const Filter filter, const matrix::Source x, int rows, int cols,
                 const matrix::Destination y) {
  for (int i = 0; i < rows; ++i) {
    const std::byte* window = x.data + i * x.stride;
    std::byte* out = y.data + i * y.stride;
    // The next row starts on another page, where the hardware's prefetcher would start cold.
    const int64_t next = i + 1 < rows ? 1 : 0;
    const std::byte* next_in = window + (filter.width - 1 + next) * x.stride;
    int col = 0;
    for (; col + kVectors * kLanes <= cols; col += kVectors * kLanes) {
      for (int at = 0; at < kVectors * kLanes * size_of(T); at += kCacheLine) {
        __builtin_prefetch(next_in + col * size_of(T) + at, 0, 2);
        __builtin_prefetch(out + next * y.stride + col * size_of(T) + at, 0, 2);
      }
      convolve_vectors<T, kVectors>(filter, window, x.stride, col, cols, out);
    }
    for (; col < cols; col += kLanes)
      convolve_vectors<T, 1>(filter, window, x.stride, col, cols, out);
  }
}

void convolve(Filter filter, matrix::Source x, int rows, int cols, matrix::Destination y) {
  simd::with_float_type(x.dtype, [&]<DType T>() { convolve_as<T>(filter, x, rows, cols, y); });
}

constexpr ConvStages kStages{convolve};

}  // namespace
}  // namespace tilewright::gdn

TILEWRIGHT_EXPORT_TABLE(tilewright::gdn::kStages)
