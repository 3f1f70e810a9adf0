// One stage of the classical Runge-Kutta method, at a point:
//
//   y1 = y + Δt k1 / 2,   y2 = y + Δt k2 / 2,   y3 = y + Δt k3,
//   y_new = y + Δt (k1 + 2 k2 + 2 k3 + k4) / 6
//
// Each result gets the floor on χ. The right-hand side must see projected input, so y1 to y3 are
// projected here, once, as they are made. y_new is not: the transfers between levels read it first.
#pragma once

#include "bbh/equations/bssn.h"
#include "bbh/mesh/grid.h"

namespace tilewright::bbh {

struct Coefficients {
  double dissipation, eta, chi_floor;
  bool operator==(const Coefficients&) const = default;
};

// The grids have one shape.
struct Stage {
  Box patch;
  double h;
  bool radiates = false;  // the outer layer lets waves out, and is not frozen
  Coefficients coefficients;
  Grid input;             // of the right-hand side, with its ghost planes filled
  const double* start;    // y
  const double* partial;  // y_new so far: `start` in the first stage, and then `total`
  double* total;
  double* output;  // the next stage's input; null in the last
  double total_weight, output_weight;
};

// In place, for the state that a step starts from.
template <class Real>
TILEWRIGHT_POINTWISE void project_at(const Grid& state, int i, int j, int k) {
  Symmetric<Real> gamma, curvature;
  for (int c = 0; c < 6; ++c) {
    gamma.x[c] = load<Real>(state.at(i, j, k, kGammaField + c));
    curvature.x[c] = load<Real>(state.at(i, j, k, kAField + c));
  }
  project(gamma, curvature);
  for (int c = 0; c < 6; ++c) {
    store(state.at(i, j, k, kGammaField + c), gamma.x[c]);
    store(state.at(i, j, k, kAField + c), curvature.x[c]);
  }
}

// `offset` is the cell's in the grids. Where `evolves` is 0 the cell keeps its value. Returns 0
// unless the last stage has made a number that is not finite, and then NaN.
template <class Real>
TILEWRIGHT_POINTWISE Real update(const Stage& stage, int64_t offset, const Fields<Real>& rate,
                                 Real evolves) {
  const int64_t stride = stage.input.field;
  const auto advanced = [&](const double* from, double weight) {
    const Real step = evolves * weight;
    Fields<Real> y;
    from += offset;
    TILEWRIGHT_UNROLL(24)
    for (int f = 0; f < kFields; ++f) {
      y[f] = load<Real>(from) + step * rate[f];
      from = anchored(from + stride);
    }
    return y;
  };
  const auto write = [&](double* to, const Fields<Real>& y, auto put) {
    to += offset;
    TILEWRIGHT_UNROLL(24)
    for (int f = 0; f < kFields; ++f) {
      put(to, y[f]);
      to = anchored(to + stride);
    }
  };
  const auto in_place = [](double* to, Real x) { store(to, x); };
  const auto afresh = [](double* to, Real x) { store_afresh(to, x); };
  const auto floored = [&](Real chi) {
    const Real least = constant<Real>(stage.coefficients.chi_floor - kFlat.chi);
    return chi < least ? least : chi;
  };

  Fields<Real> total = advanced(stage.partial, stage.total_weight);
  if (stage.output == nullptr) {
    Real fault[4] = {};  // as many chains as a multiply-add takes cycles
    TILEWRIGHT_UNROLL(24)
    for (int f = 0; f < kFields; ++f) fault[f % 4] += 0 * total[f];
    total.chi = floored(total.chi);
    write(stage.total, total, in_place);
    return fault[0] + fault[1] + fault[2] + fault[3];
  }
  write(stage.total, total, in_place);
  Fields<Real> next = advanced(stage.start, stage.output_weight);
  next.chi = floored(next.chi);
  project(next.gamma, next.A);
  write(stage.output, next, afresh);
  return Real{};
}

}  // namespace tilewright::bbh
