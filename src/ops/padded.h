// For stages that walk a row in steps of several vectors, and so pass its end.
#pragma once

#include "simd/convert.h"

namespace tilewright {

// Elements [first, first + kLanes) of a row of `size`, with 0 beyond its end.
TILEWRIGHT_INLINE simd::Vec load_padded(const float* row, int first, int size) {
  if (first >= size) return simd::Vec{};
  return simd::load_up_to<simd::Vec>(row + first, 4 * (size - first));
}

}  // namespace tilewright
