// This level's layout of B, for the packers and for stages that write a B operand themselves.
#pragma once

#include "matrix/blocks.h"
#include "simd/types.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

// A panel is as wide as a register tile: 6 x 4 sums fill 32 registers, and 6 x 2 fill 16. SVE keeps
// to NEON's panels, since its level takes the int8 and bf16 products from there.
inline constexpr int kPanelVectors = simd::kRegisters == 32 && simd::kLevel != Isa::sve256 ? 4 : 2;
inline constexpr int kPanelCols = kPanelVectors * simd::kLanes;
inline constexpr int64_t kPanelRowBytes = int64_t{kPanelVectors} * simd::kBytes;

// The word in row `word` (k divided by the values per word) and column `col`.
TILEWRIGHT_INLINE std::byte* address(PanelB b, int64_t word, unsigned col) {
  return b.data + col / kPanelCols * b.stride + word * kPanelRowBytes + col % kPanelCols * 4;
}

TILEWRIGHT_INLINE std::byte* address(PanelA a, int64_t row, int64_t word) {
  return a.data + row * a.stride + word * 4;
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
