// int8 products on VNNI, which multiplies unsigned bytes by signed ones.
//
// B is stored as b + 128, and each row of C gets -128 sum(a) to make up for it. Offsetting A
// instead would need a stored sum for each column of B, and rows are the fewer when B is a weight.
#pragma once

#include "matrix/blocks.h"
#include "simd/convert.h"
#include "simd/vnni_instructions.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

struct UnsignedWeights {
  static constexpr DType kA = DType::i8, kB = DType::i8;
  static constexpr uint32_t kOffset = 0x80808080;
  using Sum = simd::Words;

  TILEWRIGHT_INLINE static simd::Words encode(simd::Words b) { return b ^ kOffset; }

  TILEWRIGHT_INLINE static uint32_t row_offset(const std::byte* a, int words) {
    Sum sum{};
    for (int word = 0; word < words; word += simd::kLanes) {
      // Added apart, so that the products do not wait for each other.
      sum += multiply_add(Sum{}, simd::load_up_to<Sum>(a + 4 * word, 4 * (words - word)),
                          Sum{} + kOffset);
    }
    return -simd::sum_of_lanes(sum);
  }

  TILEWRIGHT_INLINE static Sum multiply_add(Sum sum, simd::Words a, simd::Words b) {
    return simd::dot_bytes(sum, b, a);
  }
};

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
