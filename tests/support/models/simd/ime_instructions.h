// Stands in for src/simd/ime_instructions.h.
#pragma once

#include "simd/vec.h"
#include "support/models/instructions.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

using Square = uint32_t __attribute__((vector_size(2 * kBytes)));

inline void add_byte_squares(Square (&sums)[4], Words rows, const Words (&cols)[4]) {
  for (int s = 0; s < 4; ++s) model::add_byte_square(&sums[s], &rows, &cols[s]);
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
