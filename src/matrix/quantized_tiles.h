// The product of matrix/quantized_tables.h for levels that multiply in vector registers.
//
// A lane is a column, so nothing is ever summed across lanes. A tile keeps a block's integer sums
// for a few digit rows and a whole panel in registers, and expands the codes on their way in: three
// instructions a vector, which all the rows of the tile share. `Dot` supplies the arithmetic:
//
//   static constexpr int kBits, kDigitRows;              the second is the tallest tile's
//   static Words multiply_add(Words sum, Words codes, Words a);      for a word of each
//
// or, where that is not how the level's instructions go, a whole step:
//
//   static void add_step(Words (&sums)[Rows][kPanelVectors], PanelA digits, const std::byte* step);
//
// and, if its sums are narrower than 32 bits:
//
//   static constexpr int kSafeSteps;                     that they cannot overflow in
//   static Words widen(Words sum);
#pragma once

#include "matrix/quantized_layout.h"
#include "simd/int16_dot.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

template <class Dot, int Digits>
class QuantizedTiles {
 public:
  static void multiply(const QuantizedLayout& layout, const QuantizedProduct& product) {
    const int tiles = ceil_div(product.m, kRows);
    const std::byte* b = product.b;
    for (int col = 0; col < product.n; col += kPanelCols, b += layout.panel_bytes) {
      const std::byte* next = col + kPanelCols < product.n ? b + layout.panel_bytes : product.then;
      // Several tiles each fetch a share of the next panel, so that memory is busy all the time.
      Job job{.a = product.a,
              .b = b,
              .c = product.c.at(0, col),
              .cols = product.n - col,
              .bias = product.bias != nullptr ? product.bias + col : nullptr,
              .ahead = tiles == 1 || next == nullptr ? b + kFetchDistance : next,
              .pace = ceil_div<int64_t>(kStepBytes<kBits>, tiles)};
      for (int left = tiles, row = 0; left > 0; --left) {
        const int rows = ceil_div(product.m - row, left);  // even, or a short one waits on latency
        tile_of(rows, layout, job);
        job.a.data += rows * job.a.stride;
        job.c = job.c.at(rows, 0);
        row += rows;
      }
    }
  }

 private:
  using Vec = simd::Vec;
  using Words = simd::Words;

  static constexpr int kBits = Dot::kBits;
  static constexpr int kRows = Dot::kDigitRows / Digits;
  static constexpr int kVectors = kPanelVectors;
  // Memory's latency times what one core can draw from it.
  static constexpr int64_t kFetchDistance = 4096;

  struct Job {
    PanelA a;
    const std::byte* b;
    BlockC c;
    int cols;
    const float* bias;
    const std::byte* ahead;  // what to fetch meanwhile,
    int64_t pace;            // and how far to move on per step
  };

  // Where a tile has got to along k.
  struct Streams {
    PanelA a;  // of digit rows
    PanelCursor b;
    const std::byte* ahead;
    int64_t pace;
  };

  template <int Rows>
  TILEWRIGHT_INLINE static void for_each(const auto& f) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) f(r, v);
    }
  }

  template <int Rows>
  TILEWRIGHT_INLINE static void add_step(Words (&sums)[Rows][kVectors], PanelA digits,
                                         const std::byte* step) {
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      Words codes[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) codes[v] = load_codes<kBits>(step, half, v);
      for_each<Rows>([&](int r, int v) {
        const auto a = simd::load<uint32_t>(address(digits, r, half));
        sums[r][v] = Dot::multiply_add(sums[r][v], codes[v], Words{} + a);
      });
    }
  }

  template <int Rows>
  TILEWRIGHT_INLINE static void add_steps(Words (&sums)[Rows][kVectors], Streams& s, int steps) {
    const std::byte* const end = s.b.next + steps * kStepBytes<kBits>;
    do {  // not `for`: a path around the loop makes g++ keep the sums in memory
#pragma GCC unroll 8
      for (int line = 0; line < kStepBytes<kBits>; line += kCacheLine)
        __builtin_prefetch(s.ahead + line, 0, 2);
      s.ahead += s.pace;
      if constexpr (requires { Dot::add_step(sums, s.a, s.b.next); }) {
        Dot::add_step(sums, s.a, s.b.next);
      } else {
        add_step(sums, s.a, s.b.next);
      }
      s.a.data += kStepInputs;
      s.b.next += kStepBytes<kBits>;
    } while (s.b.next != end);
    // Without this, g++ 12 copies every sum to another register and back inside the loop.
    for_each<Rows>([&](int r, int v) { sums[r][v] = simd::pinned(sums[r][v]); });
  }

  template <int Rows>
  TILEWRIGHT_INLINE static void add_block(Words (&sums)[Rows][kVectors], Streams& s, int steps) {
    if constexpr (requires { Dot::widen; }) {
      do {
        Words narrow[Rows][kVectors] = {};
        add_steps(narrow, s, lesser(steps, Dot::kSafeSteps));
        for_each<Rows>([&](int r, int v) { sums[r][v] += Dot::widen(narrow[r][v]); });
      } while ((steps -= Dot::kSafeSteps) > 0);
    } else {
      add_steps(sums, s, steps);
    }
  }

  template <int Rows>
  [[gnu::noinline, gnu::flatten]] static void tile(const QuantizedLayout& layout, Job& job) {
    for_each<Rows>([&](int r, int v) { __builtin_prefetch(job.c.row(r) + v * simd::kLanes, 1); });
    Vec totals[Rows][kVectors] = {};
    Streams s{{job.a.data, job.a.stride / Digits}, {job.b}, job.ahead, job.pace};
    const std::byte* scale_of_a = job.a.data + layout.scales_at;
    for (int i = 0; i < layout.block_count; ++i, scale_of_a += sizeof(BlockScale)) {
      const CodeBlock& block = layout.blocks[i];
      const auto of_row = [&](int r) -> const BlockScale& {
        return *reinterpret_cast<const BlockScale*>(scale_of_a + r * Digits * s.a.stride);
      };
      enter(layout, block, s.b);

      Words sums[Rows * Digits][kVectors] = {};
      if constexpr (!kSignedCodes<kBits>)
        for_each<Rows>([&](int r, int v) { sums[r * Digits][v] += of_row(r).offset; });
      if (!kSignedCodes<kBits> && layout.has_zeros) {
        for_each<Rows>(
            [&](int r, int v) { sums[r * Digits][v] *= load_zeros(layout, s.b.header, v); });
      }
      add_block(sums, s, block.steps);

      Vec scales[kVectors];
      load_scales(layout.scale_type, s.b.header, scales);
      float scale = 0;
      for_each<Rows>([&](int r, int v) {
        if (v == 0) scale = of_row(r).scale;
        Words sum = sums[r * Digits][v];
        if constexpr (Digits == 2) sum += sums[2 * r + 1][v] << 8;
        totals[r][v] = add_block_sum(totals[r][v], sum, scale, scales[v]);
      });
    }
    job.ahead = s.ahead;
    Vec results[Rows][kVectors];  // a copy, so that the totals need no address
    for_each<Rows>([&](int r, int v) { results[r][v] = totals[r][v]; });
    store_totals(results, Rows, job.cols, job.bias, job.c);
  }

  template <int Rows = kRows>
  TILEWRIGHT_INLINE static void tile_of(int rows, const QuantizedLayout& layout, Job& job) {
    if constexpr (Rows > 1) {
      if (rows < Rows) return tile_of<Rows - 1>(rows, layout, job);
    }
    tile<Rows>(layout, job);
  }
};

template <class Dot4, class Dot8>
void multiply_quantized(const QuantizedLayout& layout, const QuantizedProduct& product) {
  const bool wide = layout.digits == 2;
  const auto run =
      layout.bits == 4
          ? (wide ? QuantizedTiles<Dot4, 2>::multiply : QuantizedTiles<Dot4, 1>::multiply)
          : (wide ? QuantizedTiles<Dot8, 2>::multiply : QuantizedTiles<Dot8, 1>::multiply);
  run(layout, product);
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
