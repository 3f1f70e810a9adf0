// The block product for levels that multiply in vector registers.
//
// A tile keeps Rows x Vectors sums in registers. For each word along k, it loads one row of a B
// panel, and broadcasts one word from each row of A. `Step` supplies the multiply-add:
//
//   static constexpr DType kOperand;
//   static Vec multiply_add(Vec sum, Words a, Words b);
#pragma once

#include "matrix/layout.h"
#include "matrix/tables.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

template <class Step>
class RegisterTiles {
 public:
  static constexpr Products products() {
    return {Step::kOperand, 1,       simd::kLanes, kValuesPerWord, kPanelCols, multiply,
            nullptr,        nullptr, spin};
  }

 private:
  using Vec = simd::Vec;
  using Words = simd::Words;

  static constexpr int kValuesPerWord = 4 / size_of(Step::kOperand);

  // Two pipes with a latency of 4 to 6 cycles need 8 to 12 sums in flight, so narrow tiles are
  // taller. Beyond 8 rows, their addresses no longer fit the general registers.
  static constexpr int max_rows(int vectors) { return 2 * vectors <= kPanelVectors ? 8 : 6; }

  template <int Rows, int Vectors>
  TILEWRIGHT_INLINE static void for_each_sum(Vec (&sums)[Rows][Vectors], BlockC c, auto move) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r, c.data += c.stride) {
      // Without this, g++ works out all 24 addresses before the loop over k, and spills them.
      asm volatile("" : "+r"(c.data));
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) move(sums[r][v], c.data + v * simd::kLanes);
    }
  }

  template <int Rows, int Vectors>
  [[gnu::noinline]] static void tile(int words, PanelA a, const std::byte* b, BlockC c,
                                     bool accumulate) {
    Vec sums[Rows][Vectors] = {};
    if (accumulate) for_each_sum(sums, c, [](Vec& sum, float* at) { sum = simd::load(at); });
    int64_t word = 0;
    do {  // not `for`: a path around the loop makes g++ keep the sums in memory
      Words b_row[Vectors];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) b_row[v] = simd::load<Words>(b + v * simd::kBytes);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
        const Words a_word = Words{} + simd::load<uint32_t>(address(a, r, word));
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
          sums[r][v] = Step::multiply_add(sums[r][v], a_word, b_row[v]);
        }
      }
      b += kPanelRowBytes;
    } while (++word < words);
    for_each_sum(sums, c, [](Vec& sum, float* at) { simd::store(at, sum); });
  }

  template <int Vectors, int Rows = max_rows(Vectors)>
  TILEWRIGHT_INLINE static void tile_of(int rows, auto... arguments) {
    if constexpr (Rows > 1) {
      if (rows < Rows) return tile_of<Vectors, Rows - 1>(rows, arguments...);
    }
    tile<Rows, Vectors>(arguments...);
  }

  // One panel of B, which stays in L1 while the rows of A pass.
  template <int Vectors = kPanelVectors>
  static void panel(int m, int n, int words, PanelA a, const std::byte* b, BlockC c, bool add) {
    if constexpr (Vectors > 1) {
      if (n <= (Vectors - 1) * simd::kLanes) return panel<Vectors - 1>(m, n, words, a, b, c, add);
    }
    constexpr int kRows = max_rows(Vectors);
    for (int row = 0; row < m;) {
      // The last two tiles share their rows evenly: a tile of 1 or 2 would wait on latency.
      const int left = m - row;
      const int rows = left >= 2 * kRows ? kRows : left > kRows ? (left + 1) / 2 : left;
      tile_of<Vectors>(rows, words, PanelA{address(a, row, 0), a.stride}, b, c.at(row, 0), add);
      row += rows;
    }
  }

  static void multiply(Shape shape, PanelA a, PanelB b, BlockC c, bool accumulate) {
    const int words = ceil_div(shape.k, kValuesPerWord);
    for (int col = 0; col < shape.n; col += kPanelCols) {
      panel(shape.m, shape.n - col, words, a, address(b, 0, col), c.at(0, col), accumulate);
    }
  }

  static double spin(int64_t rounds) {
    constexpr int kSums = simd::kBytes == 64 ? 24 : 12;
    const volatile float opaque = 0.0F;  // hides the values from the optimiser
    Vec sums[kSums];
#pragma GCC unroll 24
    for (Vec& sum : sums) sum = simd::splat(opaque);
    const auto factor = simd::as<Words>(simd::splat(opaque));
    for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
      for (Vec& sum : sums) sum = Step::multiply_add(sum, simd::as<Words>(sum), factor);
    }
    Vec total{};
#pragma GCC unroll 24
    for (const Vec& sum : sums) total += sum;
    return 2.0 * kSums * simd::kLanes * kValuesPerWord * static_cast<double>(rounds) +
           simd::sum_of_lanes(total);
  }
};

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
