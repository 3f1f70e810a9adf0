// int8 and INT4 products on SpacemiT's vmadot, which does the work of 16 of RVV's multiply-adds.
#include "core/dispatch.h"
#include "matrix/quantized_squares.h"
#include "matrix/square_tiles.h"
#include "simd/ime_instructions.h"

namespace tilewright::matrix {
namespace {

using simd::Words;

struct Vmadot {
  static constexpr DType kType = DType::i8;
  static constexpr int kTurnBytes = 8;
  static constexpr int kMinRows = 1;  // even one row takes fewer instructions than on RVV

  // The sums, three vectors of A and four of B take 31 registers.
  template <int Strips>
  TILEWRIGHT_INLINE static void turn(Square (&sums)[Strips][kSquaresAcross], PanelA a,
                                     const Words* b) {
    Words rows[Strips];
#pragma GCC unroll 3
    for (int s = 0; s < Strips; ++s) {
      const auto* first = reinterpret_cast<const uint64_t*>(address(a, s * kSquareSide, 0));
      rows[s] = __riscv_vreinterpret_u32m1(__riscv_vlse64_v_u64m1(first, a.stride, kSquareSide));
    }
    const vuint32m4_t all = __riscv_vle32_v_u32m4(reinterpret_cast<const uint32_t*>(b), 32);
    const Words cols[] = {__riscv_vget_u32m1(all, 0), __riscv_vget_u32m1(all, 1),
                          __riscv_vget_u32m1(all, 2), __riscv_vget_u32m1(all, 3)};
#pragma GCC unroll 3
    for (int s = 0; s < Strips; ++s) simd::add_byte_squares(sums[s], rows[s], cols);
  }

  TILEWRIGHT_INLINE static void spin(Square (&strip)[kSquaresAcross], Words operand) {
    simd::add_byte_squares(strip, operand, {operand, operand, operand, operand});
  }
};

const Products& rvv() { return table<ProductsOf<DType::i8, DType::i8>, Isa::rvv256>(); }

constexpr auto kProducts = SquareTiles<Vmadot, rvv>::products();
constexpr QuantizedProducts kQuantized{multiply_on_squares<Vmadot>};

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kProducts)
TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kQuantized)
