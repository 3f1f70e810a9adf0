// Products with quantised weights on NEON, with sdot where the level has it.
#include "core/dispatch.h"
#include "matrix/neon_steps.h"
#include "matrix/quantized_tiles.h"

namespace tilewright::matrix {
namespace {

using simd::Words;

template <int Bits>
struct Stored {
  Words vectors[kPanelVectors * Bits / 4];
};

template <int Bits>
struct ByteDot {
  static constexpr int kBits = Bits;
  static constexpr int kDigitRows = 4;  // six would leave no registers to expand the codes in

  template <int Rows>
  TILEWRIGHT_INLINE static void add_step(Words (&sums)[Rows][kPanelVectors], PanelA digits,
                                         const std::byte* step) {
    Words a[Rows], codes[2][kPanelVectors];
    // As a whole, so that g++ loads it by pairs.
    const auto stored = simd::load<Stored<Bits>>(step);
#pragma GCC unroll 4
    for (int r = 0; r < Rows; ++r)
      a[r] = vcombine_u32(simd::load<uint32x2_t>(address(digits, r, 0)), uint32x2_t{});
#pragma GCC unroll 8
    for (int i = 0; i < 2 * kPanelVectors; ++i) {
      const int half = i / kPanelVectors, v = i % kPanelVectors;
      codes[half][v] = load_codes<Bits>(reinterpret_cast<const std::byte*>(&stored), half, v);
    }
    simd::unroll<2>([&]<int Half>() {
#pragma GCC unroll 16
      for (int i = 0; i < Rows * kPanelVectors; ++i) {
        const int r = i % Rows, v = i / Rows;
        sums[r][v] = simd::dot_signed_bytes(sums[r][v], simd::Lane<Half>{a[r]}, codes[Half][v]);
      }
    });
  }
};

// Both sides go to 16 bits, in registers.
template <int Bits>
struct WideningDot {
  static constexpr int kBits = Bits;
  static constexpr int kDigitRows = 4;

  template <int Rows>
  TILEWRIGHT_INLINE static void add_step(Words (&sums)[Rows][kPanelVectors], PanelA digits,
                                         const std::byte* step) {
    Words a[Rows];
#pragma GCC unroll 4
    for (int r = 0; r < Rows; ++r)
      a[r] = simd::as<Words>(vmovl_s8(simd::load<int8x8_t>(address(digits, r, 0))));
    simd::unroll<4 * kPanelVectors>([&]<int I>() {
      constexpr int kVector = I / 4, kPair = I % 4;
      const Words sorted = LongProducts::encode(load_codes<Bits>(step, kPair / 2, kVector));
      const Words codes = LongProducts::widen(sorted, kPair % 2);
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r)
        sums[r][kVector] =
            simd::add_long_products(sums[r][kVector], simd::Lane<kPair>{a[r]}, codes);
    });
  }
};

template <int Bits>
using Dot = std::conditional_t<simd::kLevel == Isa::portable, WideningDot<Bits>, ByteDot<Bits>>;

constexpr QuantizedProducts kProducts{multiply_quantized<Dot<4>, Dot<8>>};

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kProducts)
