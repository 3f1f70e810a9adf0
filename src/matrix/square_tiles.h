// The block product on the tiles of matrix/squares.h. `Few` is the level's product in vector
// registers, which has the same operands and bits, for fewer rows than Op::kMinRows.
#pragma once

#include "matrix/squares.h"
#include "matrix/tables.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

template <class Op, const Products& (*Few)()>
class SquareTiles {
 public:
  static constexpr ProductsOf<Op::kType, Op::kType> products() {
    return {{Op::kType, Op::kType, kSquareSide, kTileCols, Op::kTurnBytes / kSize, kPanelCols,
             multiply, multiply_weights, nullptr, nullptr, nullptr, spin}};
  }

 private:
  using Words = simd::Words;

  static constexpr int kSize = size_of(Op::kType);
  // Of B at a time: 16 KiB, which with a tile's rows of A fits the smallest L1. Between stretches
  // the sums pass through C, at about a twentieth of the work.
  static constexpr int kStretchWords = 256;

  template <int Strips>
  [[gnu::noinline, gnu::flatten]] static void tile(PanelA a, const Words* b, int words, BlockC c,
                                                   bool accumulate) {
    Square sums[Strips][kSquaresAcross] = {};
    Words rows[kSquareSide];
    if (accumulate) {
      for_each_pair(sums, [&](Square* pair, int first, int v) {
#pragma GCC unroll 4
        for (int r = 0; r < kSquareSide; ++r)
          rows[r] = simd::load<Words>(c.row(first + r) + v * simd::kLanes);
        from_rows(rows, pair);
      });
    }
    add_squares<Op>(sums, a, b, 4 * words);
    for_each_pair(sums, [&](const Square* pair, int first, int v) {
      to_rows(pair, rows);
#pragma GCC unroll 4
      for (int r = 0; r < kSquareSide; ++r)
        simd::store(c.row(first + r) + v * simd::kLanes, rows[r]);
    });
  }

  // One stretch of a tile's columns. The tiles share the fetching of the stretch at `ahead`.
  static void stretch(int m, int words, PanelA a, const std::byte* b, BlockC c, bool accumulate,
                      const std::byte* ahead) {
    Words operands[kStretchWords * kTileVectors];
    for (int word = 0; word < words; word += 2, b += 2 * kPanelRowBytes) {
#pragma GCC unroll 4
      for (int v = 0; v < kTileVectors; ++v) {
        interleave(simd::load<Words>(b + v * simd::kBytes),
                   simd::load<Words>(b + v * simd::kBytes + kPanelRowBytes),
                   operands + word * kTileVectors + 2 * v);
      }
    }
    const int lines = ahead != nullptr ? ceil_div(words, ceil_div(m, kTileRows)) : 0;
    for (int row = 0; row < m; row += kTileRows) {
      for (int line = 0; line < lines; ++line, ahead += kPanelRowBytes)
        __builtin_prefetch(ahead, 0, 2);
      with_strips(m - row, [&]<int Strips>() {
        tile<Strips>({address(a, row, 0), a.stride}, operands, words, c.at(row, 0), accumulate);
      });
    }
  }

  static void run(Shape shape, PanelA a, PanelB b, BlockC c, bool accumulate, bool fetches,
                  const std::byte* then) {
    const int words = round_up(shape.k * kSize, Op::kTurnBytes) / 4;
    for (int col = 0; col < shape.n; col += kTileCols) {
      for (int word = 0; word < words; word += kStretchWords) {
        const std::byte* next = word + kStretchWords < words ? address(b, word + kStretchWords, col)
                                : col + kTileCols < shape.n  ? address(b, 0, col + kTileCols)
                                                             : then;
        stretch(shape.m, lesser(words - word, kStretchWords), {address(a, 0, word), a.stride},
                address(b, word, col), c.at(0, col), accumulate || word > 0,
                fetches ? next : nullptr);
      }
    }
  }

  static void multiply(Shape shape, PanelA a, PanelB b, BlockC c, bool accumulate) {
    if (shape.m < Op::kMinRows) return Few().multiply(shape, a, b, c, accumulate);
    run(shape, a, b, c, accumulate, false, nullptr);
  }

  static void multiply_weights(Shape shape, PanelA a, PanelB b, BlockC c, const std::byte* then) {
    if (shape.m < Op::kMinRows) return Few().multiply_weights(shape, a, b, c, then);
    run(shape, a, b, c, false, true, then);
  }

  static double spin(int64_t rounds) {
    const volatile uint32_t opaque = 0;  // hides the values from the optimiser
    const Words operand = Words{} + opaque;
    Square sums[kMaxStrips][kSquaresAcross] = {}, total{};
    for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 3
      for (auto& strip : sums) Op::spin(strip, operand);
    }
    for_each_pair(sums, [&](const Square* pair, int, int) { total += pair[0] + pair[1]; });
    constexpr int kProducts = kTileRows * kTileCols * (8 / kSize);
    return 2 * kProducts * static_cast<double>(rounds) + total[0];
  }
};

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
