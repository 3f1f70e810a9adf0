// bf16 block products on AMX tiles.
//
// Tiles 0-3 hold 32 x 32 sums, 4 and 5 two row groups of A, and 6 and 7 two column groups of B.
// Each loaded tile thus feeds two products, which is the best that eight tiles allow. All tiles
// keep their full size: edges are padded, since a new configuration costs 50 to 100 ns.
#include "core/dispatch.h"
#include "matrix/layout.h"
#include "matrix/tables.h"
#include "simd/tile_instructions.h"

namespace tilewright::matrix {
namespace {

constexpr int kSide = simd::kTileRows;  // a tile is 16 x 16 words
constexpr int kDepth = 2 * kSide;       // values along k in one product

// Calls f.operator()<row, col>() for each tile of sums in use. Its number is 2 * row + col.
template <int Rows, int Cols>
TILEWRIGHT_INLINE void for_each_sum(const auto& f) {
  f.template operator()<0, 0>();
  if constexpr (Cols > 1) f.template operator()<0, 1>();
  if constexpr (Rows > 1) f.template operator()<1, 0>();
  if constexpr (Rows > 1 && Cols > 1) f.template operator()<1, 1>();
}

template <int Rows, int Cols>
void block(int words, PanelA a, const std::byte* b, BlockC c, bool accumulate) {
  const int64_t c_stride = c.stride * 4;
  for_each_sum<Rows, Cols>([&]<int R, int C>() {
    if (!accumulate) return simd::zero_tile<2 * R + C>();
    simd::load_tile<2 * R + C>(c.at(R * kSide, C * kSide).data, c_stride);
  });
  for (int word = 0; word < words; word += kSide) {
    // Tiles are not renamed, so each load comes as late as it can, after its tile's last use.
    for_each_sum<Rows, Cols>([&]<int R, int C>() {
      if constexpr (C == 0) simd::load_tile<4 + R>(address(a, R * kSide, word), a.stride);
      if constexpr (R == 0) {
        simd::stream_tile<6 + C>(b + word * kPanelRowBytes + C * simd::kTileRowBytes,
                                 kPanelRowBytes);
      }
      simd::dot_bf16_tiles<2 * R + C, 4 + R, 6 + C>();
    });
  }
  for_each_sum<Rows, Cols>([&]<int R, int C>() {
    simd::store_tile<2 * R + C>(c.at(R * kSide, C * kSide).data, c_stride);
  });
}

// 32 rows of A stay in L1 while B streams past them from L2.
void multiply(Shape shape, PanelA a, PanelB b, BlockC c, bool accumulate) {
  const int words = ceil_div(shape.k, 2);
  for (int row = 0; row < shape.m; row += 2 * kSide) {
    for (int col = 0; col < shape.n; col += 2 * kSide) {
      const bool tall = shape.m - row > kSide;
      const bool wide = shape.n - col > kSide;
      const auto run =
          tall ? (wide ? block<2, 2> : block<2, 1>) : (wide ? block<1, 2> : block<1, 1>);
      run(words, {address(a, row, 0), a.stride}, address(b, 0, col), c.at(row, col), accumulate);
    }
  }
}

void enter() { simd::configure_tiles(simd::kFullTiles); }

// Live tiles add 8 KiB to every context switch.
void leave() { simd::release_tiles(); }

double spin(int64_t rounds) {
  for (int64_t round = 0; round < rounds; ++round) {
    for_each_sum<2, 2>([]<int R, int C>() { simd::dot_bf16_tiles<2 * R + C, 4 + R, 6 + C>(); });
  }
  return 4 * 2.0 * kSide * kSide * kDepth * static_cast<double>(rounds);
}

constexpr ProductsOf<DType::bf16> kProducts{
    {DType::bf16, kSide, kSide, kDepth, kPanelCols, multiply, enter, leave, spin}};

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kProducts)
