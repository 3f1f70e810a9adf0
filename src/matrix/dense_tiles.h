// Register tiles for dense.h: products that update the caller's C, and substitution.
//
// RegisterTiles serves blocks that are already in cache. Here C and A come from memory and B from
// L2, so A is packed into one stream, and the loop over k fetches all three ahead of their use.
#pragma once

#include "matrix/dense_tables.h"
#include "simd/reals.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

template <class T>
class DenseTiles {
 public:
  // The sums, a row of B and a value of A take 28 of 32 registers, or all of 16. Heights that are
  // powers of two transpose in registers, and divide the sizes of a recursive factorisation.
  static constexpr int kRows = simd::kBytes == 64 ? 8 : 4;
  static constexpr int kVectors = 3;
  static constexpr int kLanes = simd::kLanesOf<T>;
  static constexpr int kCols = kVectors * kLanes;

  // Each sliver of A sweeps over all of B, and so along the rows of C.
  template <bool Packed>
  static void multiply(const DenseBlock<T>& block) {
    const Strided<T> c = block.c;
    const int64_t sliver = int64_t{block.k} * kRows;
    const int64_t pace = ceil_div<int64_t>(kUnroll * kRows, ceil_div(c.cols, kCols));
    for (int64_t row = 0; row < c.rows; row += kRows) {
      const T* a = block.slivers + row * block.k;
      Ahead ahead{nullptr, c.row_stride, a + sliver, pace};
      for (int64_t col = 0; col < c.cols; col += kCols) {
        ahead.c = col + kCols < c.cols ? &c(row, col + kCols) : &c(row + kRows, 0);
        const Place place{a, block.b + (Packed ? col * block.k : col), &c(row, col),
                          static_cast<int>(lesser(c.rows - row, kRows)),
                          static_cast<int>(lesser(c.cols - col, kCols))};
        if (place.rows > kRows / 2) {
          tile_of<kRows, Packed>(block, place, ahead);
        } else {
          tile_of<kRows / 2, Packed>(block, place, ahead);
        }
        ahead.a += pace * (block.k / kUnroll);
      }
    }
  }

  [[gnu::flatten]] static void solve(const T* slivers, int m, bool unit_diagonal, T* panel) {
    for (int row = 0; row < m; row += kRows) {
      if (row == 0) {
        Vector none[kRows][kVectors] = {};
        substitute(none, slivers, unit_diagonal, panel);
      } else {
        solve_tile(slivers, row, unit_diagonal, panel);
      }
      slivers += (row + kRows) * kRows;
    }
  }

  static double spin(int64_t rounds) {
    const volatile T opaque = 0;  // hides the values from the optimiser
    Vector sums[kRows][kVectors];
    for_each(sums, [&](Vector& sum, int, int) { sum = opaque - Vector{}; });
    const Vector factor = opaque - Vector{};
    for (int64_t round = 0; round < rounds; ++round) {
      for_each(sums, [&](Vector& sum, int, int) { sum += sum * factor; });
    }
    Vector total{};
    for_each(sums, [&](Vector& sum, int, int) { total += sum; });
    return 2 * kRows * kCols * static_cast<double>(rounds) + total[0];
  }

 private:
  using Vector = simd::Reals<T>;

  static constexpr int kPerLine = kCacheLine / sizeof(T);
  // Steps along k per turn of the loop, which a core that issues four instructions a cycle needs.
  static constexpr int kUnroll = 4;
  // How many steps ahead the operands are fetched into L1: several times L2's latency.
  static constexpr int kLead = 8;

  struct Place {
    const T* a;
    const T* b;
    T* c;
    int rows, cols;
  };

  // What to fetch into L2: the next tile of C, and this tile's share of the next sliver.
  struct Ahead {
    const T* c;
    int64_t c_stride;
    const T* a;
    int64_t pace;  // elements of A per turn
  };

  template <int Rows, int Vectors>
  TILEWRIGHT_INLINE static void for_each(Vector (&sums)[Rows][Vectors], auto visit) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) visit(sums[r][v], r, v * kLanes);
    }
  }

  template <int Rows, int Vectors>
  TILEWRIGHT_INLINE static void step(Vector (&sums)[Rows][Vectors], const T* a, const T* b) {
    Vector b_row[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) b_row[v] = simd::load<Vector>(b + v * kLanes);
    for_each(sums, [&](Vector& sum, int r, int col) { sum += a[r] * b_row[col / kLanes]; });
  }

  // kUnroll steps. Rows of a B that is not packed are fetched for the next tile instead.
  template <bool Packed, int Rows, int Vectors>
  TILEWRIGHT_INLINE static void turn(Vector (&sums)[Rows][Vectors], const T*& a, const T*& b,
                                     int64_t b_stride) {
#pragma GCC unroll 4
    for (int s = 0; s < kUnroll; ++s) {
      if (s * kRows % kPerLine == 0) __builtin_prefetch(a + kLead * kRows);
#pragma GCC unroll 4
      for (int col = 0; col < Vectors * kLanes; col += kLanes) {
        if constexpr (Packed) {
          if ((s * kCols + col) % kPerLine == 0) __builtin_prefetch(b + kLead * kCols + col);
        } else {
          if (col % kPerLine == 0) __builtin_prefetch(b + kCols + col);
        }
      }
      step(sums, a, b);
      a += kRows;
      b += b_stride;
    }
  }

  template <int Rows, bool Packed, int Vectors = kVectors>
  TILEWRIGHT_INLINE static void tile_of(const DenseBlock<T>& block, const Place& place,
                                        const Ahead& ahead) {
    if constexpr (Packed && Vectors > 1) {
      if (place.cols <= (Vectors - 1) * kLanes)
        return tile_of<Rows, Packed, Vectors - 1>(block, place, ahead);
    }
    tile<Rows, Vectors, Packed>(block, place, ahead);
  }

  template <int Rows, int Vectors, bool Packed>
  [[gnu::noinline, gnu::flatten]] static void tile(const DenseBlock<T>& block, const Place& place,
                                                   const Ahead& next) {
    Vector sums[Rows][Vectors] = {};
    const T* a = place.a;
    const T* b = place.b;
    const int64_t b_stride = Packed ? kCols : block.b_stride;
    Ahead ahead = next;
    int turns = block.k / kUnroll;
    // A row of C per turn: all at once, their misses would hold up those of B.
    for (int r = 0; r < Rows && turns > 0; ++r, --turns, ahead.c += ahead.c_stride) {
#pragma GCC unroll 4
      for (int col = 0; col < kCols; col += kPerLine) __builtin_prefetch(ahead.c + col, 0, 2);
      __builtin_prefetch(ahead.c + kCols - 1, 0, 2);
      __builtin_prefetch(ahead.a, 0, 2);
      ahead.a += ahead.pace;
      turn<Packed>(sums, a, b, b_stride);
    }
    for (; turns > 0; --turns) {
      __builtin_prefetch(ahead.a, 0, 2);
      ahead.a += ahead.pace;
      turn<Packed>(sums, a, b, b_stride);
    }
    for (int left = block.k % kUnroll; left > 0; --left, a += kRows, b += b_stride)
      step(sums, a, b);

    if (place.rows < Rows || place.cols < Vectors * kLanes || block.c.col_stride != 1) {
      T spilt[Rows][kCols];
      for_each(sums, [&](Vector& sum, int r, int col) { simd::store(&spilt[r][col], sum); });
      return update_edge(block, place, spilt);
    }
    const T alpha = block.alpha, beta = block.beta;
    const int64_t stride = block.c.row_stride;
    T* const c = place.c;
    if (beta == 0) {
      for_each(sums, [&](Vector& sum, int r, int col) {
        simd::store(c + r * stride + col, alpha * sum);
      });
    } else {
      // All loads come first: one would wait on a store that is a multiple of 4 KiB away.
      for_each(sums, [&](Vector& sum, int r, int col) {
        sum = alpha * sum + beta * simd::load<Vector>(c + r * stride + col);
      });
      for_each(sums, [&](Vector& sum, int r, int col) { simd::store(c + r * stride + col, sum); });
    }
  }

  [[gnu::noinline]] static void update_edge(const DenseBlock<T>& block, const Place& place,
                                            const T (*sums)[kCols]) {
    const T alpha = block.alpha, beta = block.beta;
    const int64_t stride = block.c.col_stride;
    for (int r = 0; r < place.rows; ++r) {
      T* const row = place.c + r * block.c.row_stride;
      for (int col = 0; col < place.cols; ++col) {
        T& c = row[col * stride];
        c = beta == 0 ? alpha * sums[r][col] : alpha * sums[r][col] + beta * c;
      }
    }
  }

  // The panel's rows from `row`, given that those above them are solved.
  [[gnu::noinline, gnu::flatten]] static void solve_tile(const T* a, int row, bool unit_diagonal,
                                                         T* panel) {
    Vector sums[kRows][kVectors] = {};
    const T* b = panel;
    T* const x = panel + row * kCols;
    do {
      turn<true>(sums, a, b, kCols);
    } while (b != x);
    substitute(sums, a, unit_diagonal, x);
  }

  // x = L^-1 (x - sums), for the square L that ends a sliver.
  TILEWRIGHT_INLINE static void substitute(Vector (&sums)[kRows][kVectors], const T* square,
                                           bool unit_diagonal, T* x) {
    for_each(sums, [&](Vector& sum, int r, int col) {
      sum = simd::load<Vector>(x + r * kCols + col) - sum;
#pragma GCC unroll 8
      for (int above = 0; above < kRows; ++above) {
        if (above < r) sum -= square[above * kRows + r] * sums[above][col / kLanes];
      }
      if (!unit_diagonal) sum /= square[r * kRows + r];
      simd::store(x + r * kCols + col, sum);
    });
  }
};

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
