// The numbers of rounding.h's grids, which both back ends use.
#pragma once

#include "core/dtype.h"

namespace tilewright::gptq {

inline constexpr int kCodesPerWord = 8;
inline constexpr float kMaxCode = 15, kMiddle = 8;
inline constexpr int kShrinks = 80;
inline constexpr float kShrinkStep = 0.01F;

// For a group of zeros. f16's least number is normal once widened; for the other types this leaves
// products with activations normal too, which keeps kernels at full speed.
TILEWRIGHT_INLINE constexpr float least_scale(DType type) {
  return type == DType::f16 ? 0x1p-24F : 0x1p-60F;
}

// A float's bits are nearly a linear function of its logarithm, so this one of |x|'s bits gives
// those of |x|^0.4 within 3%. That is finer than the choice of a grid needs.
inline constexpr float kRootSlope = 0.4F, kRootOffset = 0.6F * static_cast<float>(0x3F7A3BEA);

}  // namespace tilewright::gptq
