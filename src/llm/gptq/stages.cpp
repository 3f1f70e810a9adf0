#include "llm/gptq/stages.h"

#include "core/dispatch.h"
#include "llm/gptq/grid.h"
#include "matrix/layout.h"
#include "simd/convert.h"
#include "simd/elementary.h"

namespace tilewright::gptq {
namespace {

using simd::kLanes;
using simd::Vec;

struct Grid {
  Vec scale, zero;

  // Adding 1.5 * 2^23 drops the fraction, to even.
  TILEWRIGHT_INLINE Vec steps(Vec quotient) const {
    return (simd::min(simd::max(quotient, -zero), kMaxCode - zero) + 0x1.8p23F) - 0x1.8p23F;
  }
};

Grid make_grid(const Group& group, Vec lo, Vec hi) {
  Grid grid{(group.symmetric ? 2 * simd::max(-lo, hi) : hi - lo) / kMaxCode, {}};
  simd::with_float_type(group.scale_type, [&]<DType T>() {
    const Vec stored = simd::Element<T>::widen(simd::Element<T>::narrow(grid.scale));
    grid.scale = simd::max(stored, simd::splat(least_scale(T)));
  });
  grid.zero = group.symmetric ? simd::splat(kMiddle) : grid.steps(-lo / grid.scale);
  return grid;
}

// About |x|^2.4.
TILEWRIGHT_INLINE Vec power(Vec x) {
  const Vec bits = simd::convert<Vec>(simd::as<simd::IntVec>(simd::abs(x)));
  return x * x * simd::as<Vec>(simd::convert<simd::IntVec>(bits * kRootSlope + kRootOffset));
}

// Errors are in units of `unit`, so that tiny weights do not underflow.
Vec loss_of(const Group& group, int lane, Grid grid, Vec unit) {
  const Vec inverse = 1 / grid.scale, in_units = grid.scale / unit;
  Vec loss{};
  for (int j = 0; j < group.size; ++j) {
    const Vec quotient = simd::load(group.weights.row(j) + lane) * inverse;
    loss += power((quotient - grid.steps(quotient)) * in_units) *
            (group.costs != nullptr ? group.costs[j] : 1);
  }
  return loss;
}

void fit(const Group& group, Grids& grids) {
  for (int lane = 0; lane < kTaskRows; lane += kLanes) {
    Vec lo{}, hi{}, spoilt{};
    for (int j = 0; j < group.size; ++j) {
      const Vec weight = simd::load(group.weights.row(j) + lane);
      lo = simd::min(lo, weight);
      hi = simd::max(hi, weight);
      spoilt += weight * 0;
    }
    const Grid whole = make_grid(group, lo, hi);
    Grid best = whole;
    Vec least = simd::splat(__builtin_inff());
    for (int shrink = 0; group.clips && shrink < kShrinks; ++shrink) {
      const float share = 1 - kShrinkStep * static_cast<float>(shrink);
      const Grid grid = make_grid(group, lo * share, hi * share);
      const Vec loss = loss_of(group, lane, grid, whole.scale);
      best = {loss < least ? grid.scale : best.scale, loss < least ? grid.zero : best.zero};
      least = simd::min(loss, least);
    }
    simd::store(grids.scales + lane, best.scale + spoilt);
    simd::store(grids.zeros + lane, best.zero);
  }
}

void round(const Column& column) {
  for (int lane = 0; lane < kTaskRows; lane += kLanes) {
    const Grid grid{simd::load(column.grids->scales + lane),
                    simd::load(column.grids->zeros + lane)};
    const Vec weight = simd::load(column.weights + lane), steps = grid.steps(weight / grid.scale);
    const auto code = simd::as<simd::Words>(steps + grid.zero + 0x1.8p23F) & 15;
    simd::store(column.words + lane,
                simd::load<simd::Words>(column.words + lane) | code << column.shift);
    simd::store(column.rounded + lane, steps * grid.scale);
  }
}

void spread(const Feedback& f) {
  constexpr int kVectors = matrix::kPanelVectors;
  const float pivot = 1 / f.inverse.row(f.index)[f.index];
  for (int lane = 0; lane < kTaskRows; lane += kVectors * kLanes) {
    Vec errors[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const int at = lane + v * kLanes;
      const Vec rounded = simd::load(f.rounded + at);
      errors[v] = (simd::load(f.block.row(f.index) + at) - rounded) * pivot;
      simd::store(address(f.errors, 0, at), simd::load(f.original + at) - rounded);
    }
    for (int i = 0; i < f.index; ++i) {
      const float share = f.inverse.row(i)[f.index];
      float* row = f.block.row(i) + lane;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        simd::store(row + v * kLanes, simd::load(row + v * kLanes) - errors[v] * share);
    }
  }
}

constexpr Stages kStages{fit, round, spread};

}  // namespace
}  // namespace tilewright::gptq

TILEWRIGHT_EXPORT_TABLE(tilewright::gptq::kStages)
