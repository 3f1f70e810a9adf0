// Stands in for src/simd/vnni_instructions.h.
#pragma once

#include "simd/types.h"
#include "support/models/instructions.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

inline Words dot_bytes(Words sum, Words unsigned_bytes, Words signed_bytes) {
  for (int l = 0; l < kLanes; ++l)
    sum[l] = model::dot_bytes(sum[l], unsigned_bytes[l], signed_bytes[l]);
  return sum;
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
