#include "linpack/stages.h"

#include "core/dispatch.h"
#include "simd/reals.h"

namespace tilewright::linpack {
namespace {

using matrix::Strided;
using simd::Doubles;
using simd::Quads;
using Singles = float __attribute__((vector_size(simd::kBytes / 2)));  // as many lanes as Doubles

TILEWRIGHT_INLINE Doubles entries(Quads x) {
  if constexpr (simd::kLevel == Isa::avx512) return 0.5 - simd::convert<Doubles>(x) * 0x1p-64;
  // No instruction converts. Each half of x becomes a double's fraction, and their sum rounds once.
  const Doubles high = simd::as<Doubles>(x >> 32 | simd::as<uint64_t>(0x1p20));
  const Doubles low = simd::as<Doubles>((x & 0xFFFFFFFF) | simd::as<uint64_t>(0x1p-12));
  return 0.5 - ((high - (0x1p20 + 0x1p-12)) + low);
}

template <class T>
struct Kernels {
  using Vector = simd::Reals<T>;
  static constexpr int kLanes = simd::kLanesOf<T>;
  static constexpr int kPerLine = kCacheLine / sizeof(T);

  // A vector's worth of an array, or what is left of it at the end. Absent lanes are 0.
  struct Whole {
    TILEWRIGHT_INLINE static Vector load(const T* x) { return simd::load<Vector>(x); }
    TILEWRIGHT_INLINE static void store(T* x, Vector v) { simd::store(x, v); }
  };
  struct Tail {
    int bytes;
    TILEWRIGHT_INLINE Vector load(const T* x) const { return simd::load_first<Vector>(x, bytes); }
    TILEWRIGHT_INLINE void store(T* x, Vector v) const { simd::store_first(x, v, bytes); }
  };

  TILEWRIGHT_INLINE static void for_vectors(int64_t count, const auto& visit) {
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) visit(i, Whole{});
    if (i < count) visit(i, Tail{static_cast<int>((count - i) * sizeof(T))});
  }

  static void generate(uint64_t seed, const Jumps& jumps, T* row) {
    constexpr int kStep = simd::kDoubleLanes;
    using Narrow = std::conditional_t<std::is_same_v<T, double>, Doubles, Singles>;
    const auto [multipliers, increments, count] = jumps;
    int64_t j = 0;
    for (; j + kStep <= count; j += kStep) {
      const Quads x = simd::load<Quads>(multipliers + j) * seed + simd::load<Quads>(increments + j);
      simd::store(row + j, simd::convert<Narrow>(entries(x)));
    }
    for (; j < count; ++j) row[j] = entries(Quads{} + (multipliers[j] * seed + increments[j]))[0];
  }

  TILEWRIGHT_INLINE static T total(Vector v) {
    T sum = 0;
    for (int lane = 0; lane < kLanes; ++lane) sum += v[lane];
    return sum;
  }

  static T magnitude(const T* x, int64_t count) {
    Vector sums{};
    for_vectors(count, [&](int64_t i, auto part) { sums += simd::abs(part.load(x + i)); });
    return total(sums);
  }

  // Finds the best stretch by values alone, and then the place within it.
  static int64_t largest(const T* x, int64_t count) {
    constexpr int kStretch = 32 * kLanes;  // long enough to hide the reduction across lanes
    T best = 0;
    int64_t at = 0;
    for (int64_t first = 0; first < count; first += kStretch) {
      Vector most{};
      for_vectors(lesser(count - first, kStretch), [&](int64_t i, auto part) {
        const Vector v = simd::abs(part.load(x + first + i));
        most = v > most ? v : most;
      });
      T found = 0;
      for (int lane = 0; lane < kLanes; ++lane) found = greater<T>(found, most[lane]);
      if (found > best) best = found, at = first;
    }
    while (best > 0 && x[at] != best && x[at] != -best) ++at;
    return at;
  }

  static void scale(T factor, T* x, int64_t count) {
    for_vectors(count, [=](int64_t i, auto part) { part.store(x + i, factor * part.load(x + i)); });
  }

  static void swap(T* x, T* y, int64_t count) {
    for_vectors(count, [=](int64_t i, auto part) {
      const Vector from_x = part.load(x + i), from_y = part.load(y + i);
      part.store(x + i, from_y);
      part.store(y + i, from_x);
    });
  }

  // Rows are too short for the hardware to fetch ahead, so each fetches one of the next few.
  template <int Rows>
  TILEWRIGHT_INLINE static void add_rows(Strided<const T> a, int64_t row, const T* x, T* y) {
    Vector sums[Rows] = {};
    for_vectors(a.cols, [&](int64_t j, auto part) {
      const Vector factors = part.load(x + j);
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) {
        const T* at = a.data + (row + r) * a.row_stride + j;
        if constexpr (Rows > 1) __builtin_prefetch(at + Rows * a.row_stride, 0, 2);
        sums[r] += part.load(at) * factors;
      }
    });
    for (int r = 0; r < Rows; ++r) y[row + r] += total(sums[r]);
  }

  static void add_product(Strided<const T> a, const T* x, T* y) {
    constexpr int kRows = 4;
    int64_t row = 0;
    for (; row + kRows <= a.rows; row += kRows) add_rows<kRows>(a, row, x, y);
    for (; row < a.rows; ++row) add_rows<1>(a, row, x, y);
  }

  // Vectors x Cols sums, a column of a and a value of b fit the registers at every width.
  static constexpr int kTileVectors = simd::kBytes == 64 ? 4 : 2, kTileCols = 4;

  template <int Vectors, int Cols>
  TILEWRIGHT_INLINE static void subtract_tile(const T* a, int64_t a_stride, Strided<const T> b,
                                              T* c, int64_t c_stride, auto part) {
    Vector sums[Cols][Vectors];
    const auto for_each = [&](const auto& visit) __attribute__((always_inline)) {
#pragma GCC unroll 4
      for (int j = 0; j < Cols; ++j) {
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) visit(sums[j][v], j, v * kLanes);
      }
    };
    for_each([&](Vector& sum, int j, int i) { sum = part.load(c + j * c_stride + i); });
    int64_t k = 0;
    do {
      Vector column[Vectors];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) column[v] = part.load(a + k * a_stride + v * kLanes);
      for_each([&](Vector& sum, int j, int i) { sum -= column[i / kLanes] * b(k, j); });
    } while (++k < b.rows);
    for_each([&](Vector& sum, int j, int i) { part.store(c + j * c_stride + i, sum); });
  }

  // One band of rows, whose part of a stays in L1 while the columns of b pass.
  template <int Vectors>
  [[gnu::flatten]] static void subtract_band(const T* a, int64_t a_stride, Strided<const T> b, T* c,
                                             int64_t c_stride, auto part) {
    int64_t j = 0;
    const auto tiles = [&]<int Cols>() {
      for (; j + Cols <= b.cols; j += Cols) {
        subtract_tile<Vectors, Cols>(a, a_stride, b.block(0, j, b.rows, Cols), c + j * c_stride,
                                     c_stride, part);
      }
    };
    tiles.template operator()<kTileCols>();
    tiles.template operator()<1>();
  }

  static void subtract(Strided<const T> a, Strided<const T> b, Strided<T> c) {
    if (b.rows == 0) return;
    constexpr int kBand = kTileVectors * kLanes;
    const int64_t banded = round_down(c.rows, kBand);
    for (int64_t i = 0; i < banded; i += kBand) {
      subtract_band<kTileVectors>(a.data + i, a.col_stride, b, c.data + i, c.col_stride, Whole{});
    }
    for_vectors(c.rows - banded, [&](int64_t i, auto part) {
      subtract_band<1>(a.data + banded + i, a.col_stride, b, c.data + banded + i, c.col_stride,
                       part);
    });
  }

  static void transpose(Strided<const T> from, Strided<T> to) {
    const int64_t rows = round_down(from.rows, kLanes), cols = round_down(from.cols, kLanes);
    for (int64_t i = 0; i < rows; i += kLanes) {
      for (int64_t j = 0; j < cols; j += kLanes) {
        simd::Words square[kLanes];
#pragma GCC unroll 16
        for (int r = 0; r < kLanes; ++r) {
          const T* at = from.data + (i + r) * from.row_stride + j;
          __builtin_prefetch(at + kLanes * from.row_stride, 0, 2);
          square[r] = simd::load<simd::Words>(at);
        }
        simd::transpose_squares<T>(square);
#pragma GCC unroll 16
        for (int r = 0; r < kLanes; ++r) {
          T* at = to.data + (j + r) * to.col_stride + i;
          __builtin_prefetch(at + kPerLine, 1, 2);
          simd::store(at, square[r]);
        }
      }
    }
    for (int64_t i = 0; i < from.rows; ++i) {
      for (int64_t j = i < rows ? cols : 0; j < from.cols; ++j) to(i, j) = from(i, j);
    }
  }

  static constexpr Stages<T> kStages{generate, magnitude,   largest,  scale,
                                     swap,     add_product, subtract, transpose};
};

constexpr auto kDoubles = Kernels<double>::kStages;
constexpr auto kSingles = Kernels<float>::kStages;

}  // namespace
}  // namespace tilewright::linpack

TILEWRIGHT_EXPORT_TABLE(tilewright::linpack::kDoubles)
TILEWRIGHT_EXPORT_TABLE(tilewright::linpack::kSingles)
