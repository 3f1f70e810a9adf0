// The 16 values that a group of weights is rounded to: scale (code - zero), for codes 0 to 15.
//
// With lo = min(0, smallest) and hi = max(0, largest), a symmetric grid has scale
// max(-lo, hi) / 7.5 and zero 8; an asymmetric one has (hi - lo) / 15 and round(-lo / scale).
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "tilewright/context.h"
#include "tilewright/tensor.h"

namespace tilewright::gptq {

inline constexpr int kMaxCode = 15;
inline constexpr int kCodesPerWord = 8;

struct Grid {
  float scale;
  int zero;

  // Ties go to the even number of steps. `weight` must be finite.
  int code(float weight) const {
    constexpr float kRounder = 0x1.8p23F;  // adding it drops the fraction, on any level's vectors
    const float steps =
        std::clamp(weight / scale, static_cast<float>(-zero), static_cast<float>(kMaxCode - zero));
    return static_cast<int>((steps + kRounder) - kRounder) + zero;
  }
};

// The scale is positive and exact in `scale_type`, so codes suit the scale that a file will hold.
// It is not finite if a weight is not.
Grid fit_grid(std::span<const float> weights, bool symmetric, DType scale_type);

// As in ops/int4_linear/linear.h, for weights [N, K] in groups of G.
struct Rounded {
  Tensor matrix;                     // [N, ceil(K / 8)] of i32
  Tensor scales;                     // [N, K / G], any float type
  std::optional<Tensor> zeros = {};  // like scales, int8; without it the grids are symmetric
};

// Each weight takes the nearest value of its group's grid. G must divide K.
void round_to_nearest(const ConstTensor& weights, int64_t group_size, const Rounded& outputs,
                      const Context& context = {});

}  // namespace tilewright::gptq
