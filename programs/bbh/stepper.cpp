#include "bbh/stepper.h"

#include <atomic>
#include <cmath>
#include <numbers>

#include "bbh/mesh/tiles.h"
#include "bbh/mesh/transfers.h"

namespace tilewright::bbh {
namespace {

// Sommerfeld's condition ∂_t f = -c (x^k ∂_k f + f) / r, with one-sided differences of second order
// that reach towards the origin.
Fields<double> outgoing(const Grid& grid, double h, int i, int j, int k) {
  Fields<double> speed;
  for (int f = 0; f < kFields; ++f) speed[f] = 1;
  speed.chi = speed.K = speed.alpha = std::numbers::sqrt2;  // that of the 1 + log gauge

  const Point x{i + 0.5, j + 0.5, k + 0.5};  // in cells
  const Vector<int64_t> step{1, grid.row, grid.plane};
  const double r = h * std::sqrt(dot(x, x));
  Fields<double> rate;
  for (int f = 0; f < kFields; ++f) {
    const double* cell = grid.at(i, j, k, f);
    const double radial = sum([&](int axis) {
      const int64_t inwards = x(axis) > 0 ? -step(axis) : step(axis);
      return std::abs(x(axis)) * (1.5 * cell[0] - 2 * cell[inwards] + 0.5 * cell[2 * inwards]);
    });
    rate[f] = -speed[f] * (radial + cell[0]) / r;
  }
  return rate;
}

// Updates the outer layer again, which the kernel has left with a rate of zero.
[[gnu::flatten]] bool radiate(const Stage& stage, const Box& tile) {
  const Box inner = grown(stage.patch, -1);
  double fault = 0;
  for (int k = tile.lo[2]; k < tile.hi[2]; ++k) {
    for (int j = tile.lo[1]; j < tile.hi[1]; ++j) {
      const bool whole_row = j < inner.lo[1] || j >= inner.hi[1] || k >= inner.hi[2];
      for (int i = tile.lo[0]; i < tile.hi[0]; ++i) {
        if (!whole_row && i >= inner.lo[0] && i < inner.hi[0]) continue;
        const Fields<double> rate = outgoing(stage.input, stage.h, i, j, k);
        fault += update(stage, stage.input.offset(i, j, k), rate, 1.0);
      }
    }
  }
  return fault == 0;
}

}  // namespace

bool Stepper::step(Level& level, const Boxes& needed, State* last_input) {
  std::swap(level.older, level.old);
  std::swap(level.old, level.cur);
  const State& start = level.old;
  State& total = level.cur;
  State* const outputs[] = {&stages_[0], &stages_[1], last_input ? last_input : &stages_[0],
                            &total};
  for (State* output : outputs) output->reshape(level.slabs, workers_);

  const StencilKernels& kernels = workers_.stencils();
  const std::vector<Tile> tiles = tiles_of(start, workers_);
  workers_.for_each(std::ssize(tiles),
                    [&](int n) { kernels.project(start[tiles[n].piece].grid, tiles[n].cells); });

  constexpr double kTotalWeight[] = {1.0 / 6, 1.0 / 3, 1.0 / 3, 1.0 / 6};
  constexpr double kOutputWeight[] = {0.5, 0.5, 1, 0};
  std::atomic<bool> finite = true;
  for (int s = 0; s < 4; ++s) {
    const State& input = s == 0 ? start : *outputs[s - 1];
    fill_ghosts(input, workers_);
    workers_.for_each(std::ssize(tiles), [&](int n) {
      const size_t piece = tiles[n].piece, patch = start[piece].patch;
      const Box cells = s == 3 ? trimmed(tiles[n].cells, needed[patch]) : tiles[n].cells;
      if (cells.empty()) return;
      const Stage stage{.patch = level.patches[patch].cells,
                        .h = level.h,
                        .coefficients = coefficients_,
                        .input = input[piece].grid,
                        .start = start[piece].grid.data,
                        .partial = (s == 0 ? start : total)[piece].grid.data,
                        .total = total[piece].grid.data,
                        .output = s == 3 ? nullptr : (*outputs[s])[piece].grid.data,
                        .total_weight = kTotalWeight[s] * level.dt,
                        .output_weight = kOutputWeight[s] * level.dt};
      if (!kernels.stage(stage, cells)) finite = false;
      if (level.number == 0 && !radiate(stage, cells)) finite = false;
    });
    exchange(level.patches, *outputs[s], workers_);
  }
  ++level.steps;
  return workers_.ranks.reduced<int>(finite, MPI_MIN) != 0;
}

}  // namespace tilewright::bbh
