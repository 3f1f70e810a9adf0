// Products with quantised weights on 16-bit dot products. Compiled per vector width.
#include "core/dispatch.h"
#include "matrix/quantized_tiles.h"
#include "simd/int16_dot.h"

namespace tilewright::matrix {
namespace {

using simd::Shorts;
using simd::Words;

// 4-bit codes cannot saturate vpmaddubsw, and even leave room to add its results in 16 bits.
struct NibbleDot {
  static constexpr int kBits = 4;
  static constexpr int kDigitRows = 4;  // two instructions a product hide any latency
  static constexpr int kSafeSteps = 32767 / (4 * 15 * 128);

  TILEWRIGHT_INLINE static Words multiply_add(Words sum, Words codes, Words a) {
    return simd::pinned(simd::as<Words>(simd::as<Shorts>(sum) + simd::dot_byte_pairs(codes, a)));
  }
  TILEWRIGHT_INLINE static Words widen(Words sum) {
    return simd::dot_int16_pairs(sum, Words{} + 0x00010001);
  }
};

struct WideningDot {
  static constexpr int kBits = 8;
  static constexpr int kDigitRows = 2;  // the widened operands take the other registers

  TILEWRIGHT_INLINE static Words multiply_add(Words sum, Words codes, Words a) {
    return simd::pinned(
        sum + simd::dot_int16_pairs(simd::unsigned_bytes(codes, 0), simd::signed_bytes(a, 0)) +
        simd::dot_int16_pairs(simd::unsigned_bytes(codes, 1), simd::signed_bytes(a, 1)));
  }
};

constexpr QuantizedProducts kProducts{multiply_quantized<NibbleDot, WideningDot>};

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kProducts)
