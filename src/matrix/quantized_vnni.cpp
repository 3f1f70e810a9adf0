// Products with quantised weights on vpdpbusd. Compiled at 256 and 512 bits.
#include "core/dispatch.h"
#include "matrix/quantized_tiles.h"
#include "simd/vnni_instructions.h"

namespace tilewright::matrix {
namespace {

using simd::Words;

template <int Bits>
struct ByteDot {
  static constexpr int kBits = Bits;
  static constexpr int kDigitRows = 4;  // six are no faster, and leave no registers for the totals

  TILEWRIGHT_INLINE static Words multiply_add(Words sum, Words codes, Words a) {
    return simd::dot_bytes(sum, codes, a);
  }
};

constexpr QuantizedProducts kProducts{multiply_quantized<ByteDot<4>, ByteDot<8>>};

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kProducts)
