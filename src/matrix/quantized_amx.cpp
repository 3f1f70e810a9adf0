// The product of matrix/quantized_tables.h on AMX tiles, with the same bits as on VNNI.
//
// One block of one panel at a time is expanded to bytes in L1. Strips of 16 digit rows then pass
// over it: tiles 0-3 hold a strip's sums, 4 and 5 take turns with A, and 6 and 7 with B. The vector
// units scale one strip's sums while the tiles make the next.
#include "core/dispatch.h"
#include "matrix/quantized_layout.h"
#include "simd/tile_instructions.h"

namespace tilewright::matrix {
namespace {

using simd::Vec;
using simd::Words;

constexpr int kSide = simd::kTileRows;
constexpr int kDepth = simd::kTileRowBytes;  // inputs in one product
static_assert(kSide <= kSpareRows + 1);

// Up to here VNNI about keeps pace with memory, and need not store the expanded codes.
constexpr int kMaxVectorRows = 8;
// Their totals take half of L1, and expanding is then about a tenth of the work.
constexpr int kMaxRows = 96;
// A few blocks, so that memory's latency has passed when their turn comes.
constexpr int64_t kFetchDistance = 16384;

template <int Bits, int Digits>
class PanelProduct {
 public:
  // At most kMaxRows rows and one panel.
  PanelProduct(const QuantizedLayout& layout, const QuantizedProduct& product)
      : layout_(layout), product_(product) {}

  void run() {
    __builtin_memset(totals_, 0, product_.m * sizeof totals_[0]);
    PanelCursor cursor{product_.b};
    Strip previous{};
    for (int i = 0, place = 0; i < layout_.block_count; ++i) {
      const int steps = layout_.blocks[i].steps;
      enter(layout_, layout_.blocks[i], cursor);
      const int depth = expand(cursor.next, place % kDepth, steps);
      const auto lines = static_cast<int>(steps * kStepBytes<Bits> / kCacheLine);
      for (int row = 0; row < product_.m; row += kStripRows) {
        const Strip strip{row,
                          lesser(product_.m - row, kStripRows),
                          i,
                          cursor.header,
                          1 - previous.buffer,
                          cursor.next + kFetchDistance,
                          ceil_div(lines, product_.m)};
        multiply(product_.a.data + row * product_.a.stride + round_down(place, kDepth), depth);
        add_to_totals(previous);
        store_sums(strip.buffer);
        previous = strip;
      }
      cursor.next += steps * kStepBytes<Bits>;
      place += steps * kStepInputs;
    }
    add_to_totals(previous);
    store_totals(totals_, product_.m, product_.n, product_.bias, product_.c);
  }

 private:
  static constexpr int kStripRows = kSide / Digits;

  // One block's sums for some rows.
  struct Strip {
    int first, rows;
    int block;
    const std::byte* header;
    int buffer;
    const std::byte* ahead;  // what the block's strips fetch between them,
    int lines_per_row;       // and how fast
  };

  // A is loaded in whole, aligned lines, so zeros stand for the `skipped` inputs before the block
  // and for those after it. Returns the inputs covered.
  int expand(const std::byte* step, int skipped, int steps) {
    const int end = skipped + steps * kStepInputs, depth = round_up(end, kDepth);
    for (int k = 0; k < depth; k += kStepInputs) {
      const bool inside = k >= skipped && k < end;
#pragma GCC unroll 8
      for (int i = 0; i < 2 * kPanelVectors; ++i) {
        const int half = i / kPanelVectors, v = i % kPanelVectors;
        codes_[k / 4 + half][v] = inside ? load_codes<Bits>(step, half, v) : Words{};
      }
      if (inside) step += kStepBytes<Bits>;
    }
    return depth;
  }

  TILEWRIGHT_INLINE static void for_each_tile(const auto& f) {
    [&]<int... V>(std::integer_sequence<int, V...>) {
      (f.template operator()<V>(), ...);
    }(std::make_integer_sequence<int, kPanelVectors>{});
  }

  template <int A>
  TILEWRIGHT_INLINE void add_products(const std::byte* a, int k) const {
    simd::stream_tile<A>(a + k, product_.a.stride / Digits);
    for_each_tile([&]<int V>() {
      simd::load_tile<6 + V % 2>(&codes_[k / 4][V], kPanelRowBytes);
      simd::dot_byte_tiles<V, A, 6 + V % 2>();
    });
  }

  TILEWRIGHT_INLINE void multiply(const std::byte* a, int depth) const {
    for_each_tile([]<int V>() { simd::zero_tile<V>(); });
    for (int k = 0; k < depth; k += kDepth)
      k / kDepth % 2 == 0 ? add_products<4>(a, k) : add_products<5>(a, k);
  }

  TILEWRIGHT_INLINE void store_sums(int buffer) {
    for_each_tile([&]<int V>() { simd::store_tile<V>(&sums_[buffer][0][V], kPanelRowBytes); });
  }

  void add_to_totals(const Strip strip) {
    if (strip.rows == 0) return;
    const bool has_zeros = layout_.has_zeros;
    Vec scales[kPanelVectors];
    Words zeros[kPanelVectors] = {};
    load_scales(layout_.scale_type, strip.header, scales);
    for (int v = 0; has_zeros && v < kPanelVectors; ++v)
      zeros[v] = load_zeros(layout_, strip.header, v);
    const PanelA scales_of_a{product_.a.data + layout_.scales_at + strip.block * sizeof(BlockScale),
                             product_.a.stride};
    for (int r = 0, row = strip.first; r < strip.rows; ++r, ++row) {
      for (int line = 0; line < strip.lines_per_row; ++line)
        __builtin_prefetch(strip.ahead + (row * strip.lines_per_row + line) * kCacheLine, 0, 2);
      const auto [scale, offset] = simd::load<BlockScale>(address(scales_of_a, row, 0));
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) {
        Words sum = sums_[strip.buffer][r * Digits][v];
        if constexpr (Digits == 2) sum += sums_[strip.buffer][2 * r + 1][v] << 8;
        sum = has_zeros ? sum + offset * zeros[v] : sum + offset;
        totals_[row][v] = add_block_sum(totals_[row][v], sum, scale, scales[v]);
      }
    }
  }

  const QuantizedLayout& layout_;
  const QuantizedProduct product_;
  Words codes_[(kMaxBlockInputs + kDepth) / 4][kPanelVectors];
  Words sums_[2][kSide][kPanelVectors];
  Vec totals_[kMaxRows][kPanelVectors];
};

template <int Bits, int Digits>
void multiply_on_tiles(const QuantizedLayout& layout, const QuantizedProduct& p) {
  const std::byte* b = p.b;
  for (int col = 0; col < p.n; col += kPanelCols, b += layout.panel_bytes) {
    for (int row = 0; row < p.m; row += kMaxRows) {
      PanelProduct<Bits, Digits>(layout, {lesser(p.m - row, kMaxRows),
                                          p.n - col,
                                          {address(p.a, row, 0), p.a.stride},
                                          b,
                                          p.c.at(row, col),
                                          p.bias != nullptr ? p.bias + col : nullptr})
          .run();
    }
  }
}

void multiply(const QuantizedLayout& layout, const QuantizedProduct& product) {
  if (product.m * layout.digits <= kMaxVectorRows)
    return table<QuantizedProducts, Isa::avx512_vnni>().multiply(layout, product);
  const bool wide = layout.digits == 2;
  const auto run = layout.bits == 4 ? (wide ? multiply_on_tiles<4, 2> : multiply_on_tiles<4, 1>)
                                    : (wide ? multiply_on_tiles<8, 2> : multiply_on_tiles<8, 1>);
  simd::configure_tiles(simd::kFullTiles);
  run(layout, product);
  simd::release_tiles();
}

constexpr QuantizedProducts kProducts{multiply};

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kProducts)
