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
    Words stored[kPanelVectors];
#pragma GCC unroll 8
    for (int input = 0; input < kStepInputs; ++input) {
      const int half = input / 4, byte = input % 4;
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) {
        if (Bits == 8 ? byte == 0 : input == 0)
          stored[v] = simd::load<Words>(step + half * kPanelRowBytes + v * simd::kBytes);
        const Words codes = Bits == 8 ? ByteByByte::widen(stored[v], byte)
                                      : stored[v] >> (8 * byte + 4 * half) & 15;
#pragma GCC unroll 4
        for (int r = 0; r < Rows; ++r) {
          const uint32_t a = simd::load_factor<DType::i8>(address(digits, r, 0) + input);
          sums[r][v] = ByteByByte::multiply_add(sums[r][v], a, codes);
        }
      }
      // Or clang would load factors ahead until the general registers spill.
      if (input % 2 == 1) asm volatile("" ::: "memory");
    }
  }
};

constexpr QuantizedProducts kProducts{multiply_quantized<CodeByCode<4>, CodeByCode<8>>};

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kProducts)
