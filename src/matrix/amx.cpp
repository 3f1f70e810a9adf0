// bf16 and int8 block products on AMX tiles.
//
// Tiles 0-3 hold 32 x 32 sums, 4 and 5 two row groups of A, and 6 and 7 two column groups of B.
// Each loaded tile thus feeds two products, which is the best that eight tiles allow. All tiles
// keep their full size: edges are padded, since a new configuration costs 50 to 100 ns.
#include "core/dispatch.h"
#include "matrix/layout.h"
#include "matrix/tables.h"
#include "matrix/unsigned_weights.h"
#include "simd/tile_instructions.h"

namespace tilewright::matrix {
namespace {

constexpr int kSide = simd::kTileRows;  // a tile is 16 x 16 words

template <DType T>
constexpr int kDepth = kSide * 4 / size_of(T);  // values along k in one product

// Up to here VNNI does an int8 product in less time than its tile loads take. It reads the same B.
// bf16 stays on tiles, so that a row's bits do not depend on how many rows are with it.
constexpr int kMaxVectorRows = 4;

const Products& vnni() { return table<ProductsOf<DType::i8, DType::i8>, Isa::avx512_vnni>(); }

// Calls f.operator()<row, col>() for each tile of sums in use. Its number is 2 * row + col.
template <int Rows, int Cols>
TILEWRIGHT_INLINE void for_each_sum(const auto& f) {
  f.template operator()<0, 0>();
  if constexpr (Cols > 1) f.template operator()<0, 1>();
  if constexpr (Rows > 1) f.template operator()<1, 0>();
  if constexpr (Rows > 1 && Cols > 1) f.template operator()<1, 1>();
}

template <DType T, int R, int C>
TILEWRIGHT_INLINE void dot() {
  if constexpr (T == DType::bf16) return simd::dot_bf16_tiles<2 * R + C, 4 + R, 6 + C>();
  simd::dot_byte_tiles<2 * R + C, 4 + R, 6 + C>();
}

// The sums start from `start`, or from zero if that is null.
template <DType T, int Rows, int Cols>
void block(int words, PanelA a, const std::byte* b, BlockC start, BlockC c) {
  for_each_sum<Rows, Cols>([&]<int R, int C>() {
    if (start.data == nullptr) return simd::zero_tile<2 * R + C>();
    simd::load_tile<2 * R + C>(start.at(R * kSide, C * kSide).data, start.stride * 4);
  });
  for (int word = 0; word < words; word += kSide) {
    // Tiles are not renamed, so each load comes as late as it can, after its tile's last use.
    for_each_sum<Rows, Cols>([&]<int R, int C>() {
      if constexpr (C == 0) simd::load_tile<4 + R>(address(a, R * kSide, word), a.stride);
      if constexpr (R == 0) {
        simd::stream_tile<6 + C>(b + word * kPanelRowBytes + C * simd::kTileRowBytes,
                                 kPanelRowBytes);
      }
      dot<T, R, C>();
    });
  }
  for_each_sum<Rows, Cols>([&]<int R, int C>() {
    simd::store_tile<2 * R + C>(c.at(R * kSide, C * kSide).data, c.stride * 4);
  });
}

// Adds each row's offset to `cols` of its sums, or if not `accumulate`, sets them to it.
void put_offsets(int rows, int cols, int words, PanelA a, BlockC sums, bool accumulate) {
  using simd::Words;
  for (int row = 0; row < rows; ++row) {
    const uint32_t offset = UnsignedWeights::row_offset(address(a, row, 0), words);
    for (int col = 0; col < cols; col += simd::kLanes) {
      float* at = sums.row(row) + col;
      simd::store(at, (accumulate ? simd::load<Words>(at) : Words{}) + offset);
    }
  }
}

// 32 rows of A stay in L1 while B streams past them from L2.
template <DType T>
void multiply_on_tiles(Shape shape, PanelA a, PanelB b, BlockC c, bool accumulate) {
  const int words = ceil_div(shape.k, kDepth<T>) * kSide;
  alignas(kCacheLine) float offsets[2 * kSide * 2 * kSide];
  const BlockC fresh{T == DType::i8 ? offsets : nullptr, 2 * kSide};
  for (int row = 0; row < shape.m; row += 2 * kSide) {
    const int rows = lesser(shape.m - row, 2 * kSide);
    const PanelA strip{address(a, row, 0), a.stride};
    if constexpr (T == DType::i8) {
      put_offsets(rows, accumulate ? shape.n : 2 * kSide, words, strip,
                  accumulate ? c.at(row, 0) : fresh, accumulate);
    }
    for (int col = 0; col < shape.n; col += 2 * kSide) {
      const bool wide = shape.n - col > kSide;
      const auto run = rows > kSide ? (wide ? block<T, 2, 2> : block<T, 2, 1>)
                                    : (wide ? block<T, 1, 2> : block<T, 1, 1>);
      run(words, strip, address(b, 0, col), accumulate ? c.at(row, col) : fresh, c.at(row, col));
    }
  }
}

template <DType T>
void multiply(Shape shape, PanelA a, PanelB b, BlockC c, bool accumulate) {
  if (T == DType::i8 && shape.m <= kMaxVectorRows)
    return vnni().multiply(shape, a, b, c, accumulate);
  multiply_on_tiles<T>(shape, a, b, c, accumulate);
}

template <DType T>
void multiply_weights(Shape shape, PanelA a, PanelB b, BlockC c, const std::byte* then) {
  if (T == DType::i8 && shape.m <= kMaxVectorRows)
    return vnni().multiply_weights(shape, a, b, c, then);
  multiply_on_tiles<T>(shape, a, b, c, false);
}

void encode_b(std::byte* panel, int64_t words) { vnni().encode_b(panel, words); }

void enter() { simd::configure_tiles(simd::kFullTiles); }

// Live tiles add 8 KiB to every context switch.
void leave() { simd::release_tiles(); }

template <DType T>
double spin(int64_t rounds) {
  for (int64_t round = 0; round < rounds; ++round) {
    for_each_sum<2, 2>([]<int R, int C>() { dot<T, R, C>(); });
  }
  return 4 * 2.0 * kSide * kSide * kDepth<T> * static_cast<double>(rounds);
}

template <DType T>
constexpr ProductsOf<T, T> products() {
  return {{T, T, kSide, kSide, kDepth<T>, kPanelCols, multiply<T>, multiply_weights<T>,
           T == DType::i8 ? encode_b : nullptr, enter, leave, spin<T>}};
}

constexpr auto kBf16Products = products<DType::bf16>();
constexpr auto kInt8Products = products<DType::i8>();

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kBf16Products)
TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kInt8Products)
