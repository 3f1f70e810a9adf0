// Products with quantised weights on NEON, with sdot where the level has it.
#include "core/dispatch.h"
#include "matrix/neon_steps.h"
#include "matrix/quantized_tiles.h"

namespace tilewright::matrix {
namespace {

using simd::Words;

template <int Bits>
struct ByteDot {
  static constexpr int kBits = Bits;
  static constexpr int kDigitRows = 4;  // six would leave no registers to expand the codes in

  template <int Rows>
  TILEWRIGHT_INLINE static void add_step(Words (&sums)[Rows][kPanelVectors], PanelA digits,
                                         const std::byte* step) {
    Words a[Rows];
#pragma GCC unroll 4
    for (int r = 0; r < Rows; ++r)
      a[r] = vcombine_u32(simd::load<uint32x2_t>(address(digits, r, 0)), uint32x2_t{});
    uint8x16x4_t stored;  // a row of the panel, in one instruction
    simd::unroll<2>([&]<int Half>() {
      if (Bits == 8 || Half == 0)
        stored = vld1q_u8_x4(reinterpret_cast<const std::uint8_t*>(step + Half * kPanelRowBytes));
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) {
        auto codes = simd::as<Words>(stored.val[v]);
        if constexpr (Bits == 4) codes = nibbles(codes, Half);
#pragma GCC unroll 4
        for (int r = 0; r < Rows; ++r)
          sums[r][v] = simd::dot_signed_bytes(sums[r][v], simd::Lane<Half>{a[r]}, codes);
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
