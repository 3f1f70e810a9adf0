// dq's f32 sums, for the sequences whose key blocks are spread over several tasks.
//
// The key blocks that a tile of queries can see take turns at it, in ascending order. So dq is one
// chain of sums over the keys, as if a single thread had made it, with no atomics and no copies.
#pragma once

#include <vector>

#include "matrix/kernel.h"
#include "ops/hstu/plan.h"

namespace tilewright::hstu {

class QuerySums {
 public:
  QuerySums(const Geometry& geometry, const BackwardPlan& plan)
      : tile_rows_(plan.tiling.queries), heads_(geometry.heads), dim_(geometry.qk_dim) {
    for (const Sequence& sequence : geometry.sequences) {
      first_tile_.push_back(tiles_);
      if (!plan.one_pass || sequence.length <= plan.tiling.keys) continue;
      tiles_ += int64_t{heads_} * ceil_div(sequence.queries, tile_rows_);
    }
    turns_ = std::vector<Turn>(tiles_);
  }

  void allocate(Arena& arena) { sums_ = matrix::Kernel::take_c(arena, tiles_ * tile_rows_, dim_); }

  int64_t index(int sequence, int head, int tile) const {
    return first_tile_[sequence] + int64_t{tile} * heads_ + head;
  }
  matrix::BlockC sums(int64_t index) const { return sums_.at(index * tile_rows_, 0); }
  Turn& turn(int64_t index) { return turns_[index]; }

 private:
  int tile_rows_, heads_, dim_;
  int64_t tiles_ = 0;
  std::vector<int64_t> first_tile_;
  std::vector<Turn> turns_;
  matrix::BlockC sums_{};
};

}  // namespace tilewright::hstu
