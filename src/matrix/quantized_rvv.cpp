// Products with quantised weights on RVV, an input at a time: see matrix/rvv_steps.h.
#include "core/dispatch.h"
#include "matrix/quantized_tiles.h"
#include "matrix/rvv_steps.h"
#include "simd/factors.h"

namespace tilewright::matrix {
namespace {

using simd::Words;

template <int Bits>
struct CodeByCode {
  static constexpr int kBits = Bits;
  static constexpr int kDigitRows = 4;  // which leaves registers for the codes, packed and not

  template <int Rows>
  TILEWRIGHT_INLINE static void add_step(Words (&sums)[Rows][kPanelVectors], PanelA digits,
                                         const std::byte* step) {
#pragma GCC unroll 8
    for (int input = 0; input < kStepInputs; ++input) {
      const std::byte* words = step + (Bits == 8 ? input / 4 * kPanelRowBytes : 0);
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) {
        const auto stored = simd::load<Words>(words + v * simd::kBytes);
        const Words codes = Bits == 8 ? ByteByByte::widen(stored, input % 4)
                                      : stored >> (input % 4 * 8 + input / 4 * 4) & 15;
#pragma GCC unroll 4
        for (int r = 0; r < Rows; ++r) {
          const uint32_t a = simd::load_factor<DType::i8>(address(digits, r, 0) + input);
          sums[r][v] = ByteByByte::multiply_add(sums[r][v], a, codes);
        }
      }
    }
  }
};

constexpr QuantizedProducts kProducts{multiply_quantized<CodeByCode<4>, CodeByCode<8>>};

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kProducts)
