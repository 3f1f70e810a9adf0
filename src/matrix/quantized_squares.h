// The product of matrix/quantized_tables.h on the tiles of matrix/squares.h, with the same bits as
// in vector registers.
//
// One block of a tile's columns at a time is expanded to bytes in L1. The tiles then pass over it,
// and each scales its sums into the totals.
#pragma once

#include "matrix/quantized_layout.h"
#include "matrix/squares.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

template <class Op, int Bits, int Digits>
class QuantizedSquares {
 public:
  static void multiply(const QuantizedLayout& layout, const QuantizedProduct& p) {
    const std::byte* b = p.b;
    for (int col = 0; col < p.n; col += kPanelCols, b += layout.panel_bytes) {
      for (int row = 0; row < p.m; row += kMaxRows) {
        const int m = lesser(p.m - row, kMaxRows);
        Totals totals[kMaxRows];
        __builtin_memset(totals, 0, m * sizeof(Totals));
        add_panel(layout, {address(p.a, row, 0), p.a.stride}, m, b, totals);
        store_totals(totals, m, p.n - col, p.bias != nullptr ? p.bias + col : nullptr,
                     p.c.at(row, col));
      }
    }
  }

 private:
  using Vec = simd::Vec;
  using Words = simd::Words;
  using Totals = Vec[kPanelVectors];

  static_assert(kSquareSide <= kSpareRows + 1);
  static constexpr int kRows = kTileRows / Digits;
  // Their totals take at most 12 KiB of L1, and expanding is then under a tenth of the work.
  static constexpr int kMaxRows = 96;
  // A few blocks, so that memory's latency has passed when their turn comes.
  static constexpr int64_t kFetchDistance = 4096;

  // One block of a tile's columns.
  struct Block {
    Words codes[kMaxBlockInputs / 8 * kSquaresAcross];
    int depth;
    Vec scales[kTileVectors];
    Words zeros[kTileVectors];  // 1 where A's offset has the zero in it
  };

  // A turn may reach a step further than the block does, and there meets zeros.
  static void expand(const QuantizedLayout& layout, PanelCursor from, int steps, int first_vector,
                     Block& block) {
    block.depth = round_up(steps * kStepInputs, Op::kTurnBytes);
    Words* to = block.codes;
    for (const std::byte* step = from.next; steps > 0; --steps, step += kStepBytes<Bits>) {
      __builtin_prefetch(step + kFetchDistance + first_vector * simd::kBytes, 0, 2);
#pragma GCC unroll 4
      for (int v = first_vector; v < first_vector + kTileVectors; ++v, to += 2)
        interleave(load_codes<Bits>(step, 0, v), load_codes<Bits>(step, 1, v), to);
    }
    while (to != block.codes + block.depth / 8 * kSquaresAcross) *to++ = Words{};

    Vec scales[kPanelVectors];
    load_scales(layout.scale_type, from.header, scales);
    for (int v = 0; v < kTileVectors; ++v) {
      block.scales[v] = scales[first_vector + v];
      block.zeros[v] =
          layout.has_zeros ? load_zeros(layout, from.header, first_vector + v) : Words{} + 1;
    }
  }

  // `of_a` is at the block's scale in the tile's first row.
  template <int Strips>
  [[gnu::noinline, gnu::flatten]] static void tile(const Block& block, PanelA digits, PanelA of_a,
                                                   int rows, Totals* totals, int first_vector) {
    Square sums[Strips][kSquaresAcross] = {};
    add_squares<Op>(sums, digits, block.codes, block.depth);
    for_each_pair(sums, [&](const Square* pair, int first, int v) {
      Words lines[kSquareSide];
      to_rows(pair, lines);
#pragma GCC unroll 4
      for (int line = 0; line < kSquareSide; line += Digits) {
        const int row = (first + line) / Digits;
        if (row >= rows) break;
        const auto [scale, offset] = *reinterpret_cast<const BlockScale*>(address(of_a, row, 0));
        Words sum = lines[line];
        if constexpr (Digits == 2) sum += lines[line + 1] << 8;
        if constexpr (!kSignedCodes<Bits>) sum += offset * block.zeros[v];
        Vec& total = totals[row][first_vector + v];
        total = add_block_sum(total, sum, scale, block.scales[v]);
      }
    });
  }

  static void add_panel(const QuantizedLayout& layout, PanelA a, int m, const std::byte* panel,
                        Totals* totals) {
    PanelCursor cursor{panel};
    Block block;
    for (int i = 0, place = 0; i < layout.block_count; ++i) {
      const int steps = layout.blocks[i].steps;
      enter(layout, layout.blocks[i], cursor);
      for (int v = 0; v < kPanelVectors; v += kTileVectors) {
        expand(layout, cursor, steps, v, block);
        for (int row = 0; row < m; row += kRows) {
          std::byte* const start = address(a, row, 0);
          with_strips((m - row) * Digits, [&]<int Strips>() {
            tile<Strips>(block, {start + place, a.stride / Digits},
                         {start + layout.scales_at + i * sizeof(BlockScale), a.stride}, m - row,
                         totals + row, v);
          });
        }
      }
      cursor.next += steps * kStepBytes<Bits>;
      place += steps * kStepInputs;
    }
  }
};

template <class Op>
void multiply_on_squares(const QuantizedLayout& layout, const QuantizedProduct& product) {
  const bool wide = layout.digits == 2;
  const auto run =
      layout.bits == 4
          ? (wide ? QuantizedSquares<Op, 4, 2>::multiply : QuantizedSquares<Op, 4, 1>::multiply)
          : (wide ? QuantizedSquares<Op, 8, 2>::multiply : QuantizedSquares<Op, 8, 1>::multiply);
  run(layout, product);
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
