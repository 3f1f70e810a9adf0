// Reading a panel of matrix/quantized_tables.h at this level's width.
#pragma once

#include "matrix/layout.h"
#include "matrix/quantized_tables.h"
#include "simd/convert.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

template <int Bits>
inline constexpr int64_t kStepBytes = kPanelRowBytes * Bits / 4;

// Whether 8-bit weights are stored as they came. x86 wants one side unsigned, so there they have a
// zero of 128, as 4-bit codes have one of their own everywhere.
#if defined(__aarch64__) || defined(__riscv_v_fixed_vlen)
template <int Bits>
inline constexpr bool kSignedCodes = Bits == 8;
#else
template <int Bits>
inline constexpr bool kSignedCodes = false;
#endif

// Moves to the codes of the block that comes next.
TILEWRIGHT_INLINE void enter(const QuantizedLayout& layout, CodeBlock block, PanelCursor& cursor) {
  if (!block.opens_group) return;
  cursor.header = cursor.next;
  cursor.next += layout.header_bytes * kPanelCols;
}

template <int Vectors>
TILEWRIGHT_INLINE void load_scales(DType type, const std::byte* header,
                                   simd::Vec (&scales)[Vectors]) {
  simd::with_float_type(type, [&]<DType T>() __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v)
      scales[v] = simd::load_floats<T>(header, v * simd::kLanes, kPanelCols);
  });
}

TILEWRIGHT_INLINE simd::Words load_zeros(const QuantizedLayout& layout, const std::byte* header,
                                         int vector) {
  const std::byte* zeros = header + (layout.header_bytes - 1) * kPanelCols;
  return simd::zero_extend(simd::load<simd::Bytes>(zeros + vector * simd::kLanes));
}

// The lower or the upper half of each byte.
TILEWRIGHT_INLINE simd::Words nibbles(simd::Words v, int half) {
#if defined(__aarch64__)
  // Arm shifts bytes, which saves the mask.
  using Codes = std::uint8_t __attribute__((vector_size(simd::kBytes)));
  if (half == 1) return simd::as<simd::Words>(simd::as<Codes>(v) >> 4);
#endif
  return v >> 4 * half & 0x0F0F0F0F;
}

// A byte for each of inputs [4 half, 4 half + 4) of a step.
template <int Bits>
TILEWRIGHT_INLINE simd::Words load_codes(const std::byte* step, int half, int vector) {
  const std::byte* at = step + vector * simd::kBytes;
  if constexpr (Bits == 8) return simd::load<simd::Words>(at + half * kPanelRowBytes);
  return nibbles(simd::load<simd::Words>(at), half);
}

// Every kind of tile ends a block with this, and so gives the same bits.
TILEWRIGHT_INLINE simd::Vec add_block_sum(simd::Vec total, simd::Words sum, float scale_of_a,
                                          simd::Vec scales) {
  return total + simd::convert<simd::Vec>(simd::as<simd::IntVec>(sum)) * (scale_of_a * scales);
}

// The first `cols` columns, or all.
[[gnu::noinline]] inline void store_totals(const simd::Vec (*totals)[kPanelVectors], int rows,
                                           int cols, const float* bias, BlockC c) {
  for (int col = 0; col < lesser(cols, kPanelCols); col += simd::kLanes) {
    const simd::Vec added = bias != nullptr ? simd::load(bias + col) : simd::Vec{};
    for (int r = 0; r < rows; ++r) {
      simd::store_floats<DType::f32>(c.at(r, 0).as_a().data, col, cols,
                                     totals[r][col / simd::kLanes] + added);
    }
  }
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
