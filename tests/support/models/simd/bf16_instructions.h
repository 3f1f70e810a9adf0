// Stands in for src/simd/bf16_instructions.h.
#pragma once

#include "simd/types.h"
#include "support/models/instructions.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

inline Vec dot_bf16_pairs(Vec sum, Words a, Words b) {
  for (int l = 0; l < kLanes; ++l) sum[l] = model::dot_bf16_pairs(sum[l], a[l], b[l]);
  return sum;
}

inline Halves round_to_bf16(Vec v) {
  Halves rounded{};
  for (int l = 0; l < kLanes; ++l) rounded[l] = model::round_to_bf16(v[l]);
  return rounded;
}

inline Words round_to_bf16_pairs(Vec low, Vec high) {
  return convert<Words>(round_to_bf16(low)) | convert<Words>(round_to_bf16(high)) << 16;
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
