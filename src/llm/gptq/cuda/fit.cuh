// Fitting one group's grid, by a warp. rounding.h has the rules.
#pragma once

#include "gpu/kernel.cuh"
#include "llm/gptq/grid.h"

namespace tilewright::gptq {

struct GridRule {
  int group;
  DType scale_type;
  bool symmetric, clips;
};

struct alignas(8) Grid {
  float scale, zero;

  TILEWRIGHT_DEVICE float steps(float quotient) const {
    return std::rint(std::fmin(std::fmax(quotient, -zero), kMaxCode - zero));
  }
  TILEWRIGHT_DEVICE float nearest(float weight) const { return steps(weight / scale) * scale; }
  TILEWRIGHT_DEVICE uint32_t code(float weight) const {
    return static_cast<uint32_t>(steps(weight / scale) + zero);
  }
};

TILEWRIGHT_DEVICE Grid make_grid(const GridRule& rule, float lo, float hi) {
  const float exact = (rule.symmetric ? 2 * std::fmax(-lo, hi) : hi - lo) / kMaxCode;
  const auto stored = [&]<class T>(T) { return gpu::widen(gpu::narrow<T>(exact)); };
  Grid grid{
      std::fmax(TILEWRIGHT_WITH_FLOAT_TYPE(rule.scale_type, stored), least_scale(rule.scale_type)),
      0};
  grid.zero = rule.symmetric ? kMiddle : grid.steps(-lo / grid.scale);
  return grid;
}

// About |x|^2.4.
TILEWRIGHT_DEVICE float power(float x) {
  const auto bits = static_cast<float>(gpu::bits_as<int32_t>(std::fabs(x)));
  return x * x * gpu::bits_as<float>(static_cast<int32_t>(bits * kRootSlope + kRootOffset));
}

// The lanes share out the shrinks, not the weights: each sums its own losses as all read the same
// weight, and one reduction ends the search. Errors are in units of `unit`, lest they underflow.
template <class T>
TILEWRIGHT_DEVICE int best_shrink(const GridRule& rule, const T* weights, const float* costs,
                                  float lo, float hi, float unit) {
  constexpr int kTries = ceil_div(kShrinks, gpu::kWarp);
  Grid grids[kTries];
  int shrinks[kTries];
  float inverses[kTries], in_units[kTries], losses[kTries] = {};
#pragma unroll
  for (int t = 0; t < kTries; ++t) {
    shrinks[t] = lesser(t * gpu::kWarp + gpu::lane_index(), kShrinks - 1);
    const float share = 1 - kShrinkStep * static_cast<float>(shrinks[t]);
    grids[t] = make_grid(rule, lo * share, hi * share);
    inverses[t] = 1 / grids[t].scale;
    in_units[t] = grids[t].scale / unit;
  }
  for (int j = 0; j < rule.group; ++j) {
    const float weight = gpu::widen(gpu::load(weights + j));
    const float cost = costs != nullptr ? gpu::load(costs + j) : 1;
#pragma unroll
    for (int t = 0; t < kTries; ++t) {
      const float quotient = weight * inverses[t];
      losses[t] += power((quotient - grids[t].steps(quotient)) * in_units[t]) * cost;
    }
  }
  // Losses are not negative, so they order as their bits do. Ties go to the widest grid.
  uint64_t best = UINT64_MAX;
#pragma unroll
  for (int t = 0; t < kTries; ++t)
    best = lesser(best, uint64_t{gpu::bits_as<uint32_t>(losses[t])} << 32 | shrinks[t]);
  return static_cast<int>(
      gpu::reduce_lanes(best, gpu::kWarp, [](uint64_t a, uint64_t b) { return lesser(a, b); }));
}

// Every lane gets the grid. Its scale is not finite if a weight is not. Null costs are all 1.
template <class T>
TILEWRIGHT_DEVICE Grid fit(const GridRule& rule, const T* weights, const float* costs) {
  float lo = 0, hi = 0;
  for (int j = gpu::lane_index(); j < rule.group; j += gpu::kWarp) {
    const float weight = gpu::widen(gpu::load(weights + j));
    lo = std::fmin(lo, weight);
    hi = std::isnan(weight) ? INFINITY : std::fmax(hi, weight);
  }
  lo = gpu::reduce_lanes(lo, gpu::kWarp, [](float a, float b) { return std::fmin(a, b); });
  hi = gpu::reduce_lanes(hi, gpu::kWarp, [](float a, float b) { return std::fmax(a, b); });
  const Grid whole = make_grid(rule, lo, hi);
  if (!rule.clips || !std::isfinite(whole.scale)) return whole;
  const int shrink = best_shrink(rule, weights, costs, lo, hi, whole.scale);
  const float share = 1 - kShrinkStep * static_cast<float>(shrink);
  return make_grid(rule, lo * share, hi * share);
}

}  // namespace tilewright::gptq
