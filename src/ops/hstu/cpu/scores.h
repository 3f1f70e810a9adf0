// The part that the forward and backward passes share: x = q . k + R for the blocks of a tile.
#pragma once

#include "ops/hstu/cpu/time_bias.h"

namespace tilewright::hstu {

// What all of a call's workers share.
struct Call {
  const Problem& problem;
  const Backend& backend;
  Tiling tiling;
  TimeWeights time_weights{problem};
};

// One worker's current tile.
class Scores {
 public:
  Scores(Arena& arena, const Call& call, int edge_rows, bool keep_time_slots);

  void select(int sequence, int head) { sequence_ = sequence, head_ = head; }
  void load_queries(Interval rows);
  void load_keys(Interval keys, const matrix::Source& k);

  // Calls visit(block, x) for each block of the loaded tile that has a visible score.
  void for_each_block(const auto& visit) const {
    walker_.walk(sequence_, head_, rows_, keys_,
                 [&](const Block& block) { visit(block, compute(block)); });
  }

  int col_step() const { return walker_.col_step(); }
  matrix::BlockC buffer() const { return x_; }
  const float* row_scales() const { return row_scales_; }  // s alpha, from the tile's first row
  TimeBlock times(const Block& block) const { return times_.part(block); }
  // Key position - query position, at the block's corner.
  int offset(const Block& block) const {
    return block.keys.begin - call_.problem.sequences[sequence_].position(block.rows.begin);
  }

 private:
  ScoreBlock compute(const Block& block) const;

  const Call& call_;
  BlockWalker walker_;
  TimeBiasTile times_;
  matrix::PanelA q_;
  matrix::PanelB k_transposed_;
  matrix::BlockC x_;
  float* row_scales_;
  int sequence_ = 0, head_ = 0;
  Interval rows_, keys_;
};

}  // namespace tilewright::hstu
