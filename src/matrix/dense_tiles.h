// Register tiles for dense.h: products that update the caller's C, and substitution.
//
// A tile keeps kRows x kVectors sums in registers. A step along k loads one row of a panel of B,
// and takes one value for each row from a sliver of A.
//
// RegisterTiles serves blocks that are already in cache. Here A and C come from memory and B from
// L2, so A is packed into one stream, and the loop over k fetches all three ahead of their use.
#pragma once

#include "matrix/dense_tables.h"
#include "simd/factors.h"
#include "simd/reals.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

template <class T>
class DenseTiles {
 public:
  // The sums, a row of B and a value of A take 28 of 32 registers, or all of 16. Heights that are
  // powers of two transpose in registers, and divide the sizes of a recursive factorisation.
  // 6 x 4 was 4% slower on Skylake, as it draws more from L2.
  static constexpr int kRows = simd::kRegisters == 32 ? 8 : 4;
  static constexpr int kVectors = 3;
  static constexpr int kLanes = simd::kLanesOf<T>;
  static constexpr int kCols = kVectors * kLanes;

  template <bool Packed>
  static void multiply(const DenseBlock<T>& block) {
    for (int64_t row = 0; row < block.c.rows; row += kRows) {
      if (block.c.rows - row > kRows / 2) {
        sweep<kRows, Packed>(block, row);
      } else {
        sweep<kRows / 2, Packed>(block, row);
      }
    }
  }

  [[gnu::flatten]] static void solve(const T* a, int m, bool unit_diagonal, T* panel) {
    for (int row = 0; row < m; row += kRows, a += kRows * kRows) {
      Vector sums[kRows][kVectors] = {};
      T* const x = panel + row * kCols;
      for (const T* b = panel; b != x;) turn<true>(sums, a, b, kCols);
      // What is left of the sliver is the square on the diagonal.
      for_each(sums, [&](Vector& sum, int r, int col) {
        sum = simd::load<Vector>(x + r * kCols + col) - sum;
#pragma GCC unroll 8
        for (int above = 0; above < kRows; ++above) {
          if (above < r) sum -= a[above * kRows + r] * sums[above][col / kLanes];
        }
        if (!unit_diagonal) sum /= a[r * kRows + r];
        simd::store(x + r * kCols + col, sum);
      });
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
  // Steps per turn of the loop over k. Where another thread shares the core, every instruction
  // counts: one step is 8% slower. So is the room for decoded ones: eight are 4% slower.
  static constexpr int kUnroll = 4;
  // How many steps ahead the operands are fetched into L1: about three times L2's latency.
  static constexpr int kLead = 256 / simd::kBytes;
  static constexpr int kToL2 = 2;  // as __builtin_prefetch's locality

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
    if constexpr (simd::kHasLanes) {
      constexpr int kPerLoad = 16 / sizeof(T);
      simd::Words factors{};
      simd::unroll<Rows>([&]<int R>() {
        if constexpr (R % kPerLoad == 0) factors = simd::load_lanes(a + R);
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v)
          sums[R][v] = simd::multiply_add(sums[R][v], simd::Lane<R % kPerLoad>{factors}, b_row[v]);
      });
    } else {
      // The load ports have time to spare one row its broadcast, but not two.
      for_each(sums, [&](Vector& sum, int r, int col) {
        sum = r + 1 < Rows ? simd::add_product(sum, a[r], b_row[col / kLanes])
                           : simd::add_product_from(sum, a + r, b_row[col / kLanes]);
      });
    }
  }

  // kUnroll steps, which fetch each line once. A B that is not packed is fetched along its rows.
  template <bool Packed, int Rows, int Vectors>
  TILEWRIGHT_INLINE static void turn(Vector (&sums)[Rows][Vectors], const T*& a, const T*& b,
                                     int64_t b_stride) {
#pragma GCC unroll 4
    for (int s = 0; s < kUnroll; ++s, a += kRows, b += b_stride) {
      if (Packed && s * kRows % kPerLine == 0) __builtin_prefetch(a + kLead * kRows);
#pragma GCC unroll 4
      for (int col = 0; col < Vectors * kLanes; col += kLanes) {
        if (((Packed ? s * kCols : 0) + col) % kPerLine == 0) {
          __builtin_prefetch(b + (Packed ? kLead : 1) * kCols + col);
        }
      }
      step(sums, a, b);
    }
  }

  // One sliver of A passes all of B, and so runs along rows of C. Only its last tile is narrow.
  template <int Rows, bool Packed, int Vectors = kVectors>
  TILEWRIGHT_INLINE static void sweep(const DenseBlock<T>& block, int64_t row, int64_t col = 0) {
    const int64_t count = ceil_div(block.c.cols - col, kLanes) / Vectors;
    if (count > 0) tiles<Rows, Vectors, Packed>(block, row, col, static_cast<int>(count));
    if constexpr (Packed && Vectors > 1) {
      col += count * kCols;
      if (col < block.c.cols) sweep<Rows, Packed, Vectors - 1>(block, row, col);
    }
  }

  template <int Rows, int Vectors, bool Packed>
  [[gnu::noinline, gnu::flatten]] static void tiles(const DenseBlock<T>& block, int64_t row,
                                                    int64_t col, int count) {
    const int k = block.k;
    const int64_t b_stride = Packed ? kCols : block.b_stride, c_stride = block.c.row_stride;
    const bool whole_rows = row + Rows <= block.c.rows && block.c.col_stride == 1;
    const T* const sliver = block.slivers + row * k;
    const T* const turns_end = sliver + round_down(k, kUnroll) * kRows;
    // The next sliver is fetched at a pace that spreads it over all these tiles. The next tile of
    // C is fetched a row at intervals: all at once, its misses would hold up those of B.
    const T* next_a = sliver + k * kRows;
    const int pace = ceil_div(kUnroll * kRows, count);
    const int interval = ceil_div(k / kUnroll, Rows) * kUnroll * kRows;
    for (; count > 0; --count, col += kCols) {
      Vector sums[Rows][Vectors] = {};
      const T* a = sliver;
      const T* b = block.b + (Packed ? col * k : col);
      T* const c = &block.c(row, col);
      const T* next_c = col + kCols < block.c.cols ? c + kCols : c - col + kRows * c_stride;
      for (; a != turns_end; next_c += c_stride) {
#pragma GCC unroll 4
        for (int j = 0; j < kCols; j += kPerLine) __builtin_prefetch(next_c + j, 0, kToL2);
        __builtin_prefetch(next_c + kCols - 1, 0, kToL2);
        const T* const stop = lesser(turns_end, a + interval);
        do {
          if constexpr (Packed) __builtin_prefetch(next_a, 0, kToL2);
          next_a += pace;
          turn<Packed>(sums, a, b, b_stride);
        } while (a != stop);
      }
      for (; a != sliver + k * kRows; a += kRows, b += b_stride) step(sums, a, b);

      for_each(sums, [alpha = block.alpha](Vector& sum, int, int) { sum *= alpha; });
      if (whole_rows && col + Vectors * kLanes <= block.c.cols) {
        update(sums, block.beta, c, c_stride);
      } else {
        T spilt[Rows][kCols];
        for_each(sums, [&](Vector& sum, int r, int j) { simd::store(&spilt[r][j], sum); });
        update_edge(spilt, block.beta,
                    block.c.block(row, col, lesser(block.c.rows - row, Rows),
                                  lesser(block.c.cols - col, kCols)));
      }
    }
  }

  // c = sums + beta c. All loads come first, or each would wait on stores 4 KiB away.
  template <int Rows, int Vectors>
  TILEWRIGHT_INLINE static void update(Vector (&sums)[Rows][Vectors], T beta, T* c,
                                       int64_t stride) {
    const auto for_each_place = [&](auto visit) {
      T* line = c;
      for_each(sums, [&](Vector& sum, int r, int col) {
        if (col == 0 && r > 0) line += stride;
        asm volatile("" : "+r"(line));  // or g++ works out every address before the loop over k
        visit(sum, line + col);
      });
    };
    if (beta != 0)
      for_each_place(
          [&](Vector& sum, T* at) { sum = simd::add_product(sum, beta, simd::load<Vector>(at)); });
    for_each_place([](Vector& sum, T* at) { simd::store(at, sum); });
  }

  // The same for part of a tile, or a C with no contiguous side.
  [[gnu::noinline]] static void update_edge(const T (*sums)[kCols], T beta, Strided<T> c) {
    for (int r = 0; r < c.rows; ++r) {
      for (int j = 0; j < c.cols; ++j)
        c(r, j) = beta == 0 ? sums[r][j] : sums[r][j] + beta * c(r, j);
    }
  }
};

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
