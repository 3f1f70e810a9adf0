// int8, INT4 and bf16 products on smmla and bfmmla, which do twice the work of sdot and bfdot.
#include "core/dispatch.h"
#include "matrix/quantized_squares.h"
#include "matrix/register_tiles.h"
#include "matrix/square_tiles.h"
#include "simd/neon_instructions.h"

namespace tilewright::matrix {
namespace {

using simd::Words;

template <DType T>
struct Mmla {
  static constexpr DType kType = T;
  static constexpr int kTurnBytes = 16;  // a whole load from each row
  // Interleaving a vector of B takes about as long as the dot products of two rows with it.
  static constexpr int kMinRows = 6;

  TILEWRIGHT_INLINE static Square add(Square sum, Words rows, Words cols) {
    if constexpr (T == DType::i8) return simd::add_byte_square(sum, rows, cols);
    return simd::add_bf16_square(sum, rows, cols);
  }

  // The sums, six vectors of A and two of B take all 32 registers.
  template <int Strips>
  TILEWRIGHT_INLINE static void turn(Square (&sums)[Strips][kSquaresAcross], PanelA a,
                                     const Words* b) {
    Words rows[Strips][2];
#pragma GCC unroll 3
    for (int s = 0; s < Strips; ++s) {
      const Words pair[] = {simd::load<Words>(address(a, 2 * s, 0)),
                            simd::load<Words>(address(a, 2 * s + 1, 0))};
      to_rows(pair, rows[s]);  // which exchanges their inner halves
    }
#pragma GCC unroll 8
    for (int i = 0; i < 2 * kSquaresAcross; i += 2) {
      const Words cols[] = {b[i], b[i + 1]};
#pragma GCC unroll 6
      for (int j = 0; j < 2 * Strips; ++j) {
        Square& sum = sums[j % Strips][i % kSquaresAcross + j / Strips];
        sum = add(sum, rows[j % Strips][i / kSquaresAcross], cols[j / Strips]);
      }
    }
  }

  TILEWRIGHT_INLINE static void spin(Square (&strip)[kSquaresAcross], Words operand) {
#pragma GCC unroll 8
    for (Square& sum : strip) sum = add(sum, operand, operand);
  }
};

struct DotPairs {
  static constexpr DType kA = DType::bf16, kB = DType::bf16;
  using Sum = simd::Vec;

  TILEWRIGHT_INLINE static Sum multiply_add(Sum sum, auto a, Words b) {
    return simd::dot_bf16_pairs(sum, a, b);
  }
};

const Products& sdot() { return table<ProductsOf<DType::i8, DType::i8>, Isa::neon_dot>(); }

const Products& bfdot() {
  static constexpr auto kProducts = RegisterTiles<DotPairs>::products();
  return kProducts;
}

void multiply(const QuantizedLayout& layout, const QuantizedProduct& product) {
  if (product.m * layout.digits < Mmla<DType::i8>::kMinRows)
    return table<QuantizedProducts, Isa::neon_dot>().multiply(layout, product);
  multiply_on_squares<Mmla<DType::i8>>(layout, product);
}

constexpr auto kBytes = SquareTiles<Mmla<DType::i8>, sdot>::products();
constexpr auto kHalves = SquareTiles<Mmla<DType::bf16>, bfdot>::products();
constexpr QuantizedProducts kQuantized{multiply};

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kBytes)
TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kHalves)
TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kQuantized)
