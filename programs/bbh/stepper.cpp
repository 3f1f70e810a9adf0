#include "bbh/stepper.h"

#include "bbh/mesh/transfers.h"

namespace tilewright::bbh {

bool Stepper::step(Level& level, const Boxes& needed, State* last_input) {
  std::swap(level.older, level.old);
  std::swap(level.old, level.cur);
  const State& start = level.old;
  State& total = level.cur;
  State* const outputs[] = {&stages_[0], &stages_[1], last_input ? last_input : &stages_[0],
                            &total};
  for (State* output : outputs) output->reshape(level.slabs, workers_);

  std::vector<Block> blocks;
  for (const Piece& piece : start) {
    if (piece.is_mine()) blocks.push_back({piece.grid, piece.cells});
  }
  workers_.backend->project(blocks);

  constexpr double kTotalWeight[] = {1.0 / 6, 1.0 / 3, 1.0 / 3, 1.0 / 6};
  constexpr double kOutputWeight[] = {0.5, 0.5, 1, 0};
  bool finite = true;
  for (int s = 0; s < 4; ++s) {
    const State& input = s == 0 ? start : *outputs[s - 1];
    fill_ghosts(input, workers_);
    std::vector<StageJob> jobs;
    for (size_t piece = 0; piece < start.size(); ++piece) {
      const int patch = start[piece].patch;
      const Box cells = s == 3 ? start[piece].cells & needed[patch] : start[piece].cells;
      if (!start[piece].is_mine() || cells.empty()) continue;
      const Stage stage{.patch = level.patches[patch].cells,
                        .h = level.h,
                        .radiates = level.number == 0,
                        .coefficients = coefficients_,
                        .input = input[piece].grid,
                        .start = start[piece].grid.data,
                        .partial = (s == 0 ? start : total)[piece].grid.data,
                        .total = total[piece].grid.data,
                        .output = s == 3 ? nullptr : (*outputs[s])[piece].grid.data,
                        .total_weight = kTotalWeight[s] * level.dt,
                        .output_weight = kOutputWeight[s] * level.dt};
      jobs.push_back({stage, cells});
    }
    finite &= workers_.backend->stage(jobs);
    exchange(level.patches, *outputs[s], workers_);
  }
  ++level.steps;
  return workers_.ranks.reduced<int>(finite, MPI_MIN) != 0;
}

}  // namespace tilewright::bbh
