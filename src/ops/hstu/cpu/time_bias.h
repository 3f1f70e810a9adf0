// The bucketed time and position bias, computed a block at a time, and its gradients.
#pragma once

#include <span>

#include "core/exact_sum.h"
#include "ops/hstu/cpu/blocks.h"
#include "ops/hstu/plan.h"

namespace tilewright::hstu {

// ts_w and pos_w as f32, padded so that the stages need no bounds. Shared by all workers.
class TimeWeights {
 public:
  explicit TimeWeights(const Problem& problem);

  // For a block whose corner has key position - query position = `offset`.
  BiasTables tables(int offset) const;

 private:
  int longest_;
  std::vector<float> by_bucket_;
  std::vector<float> by_offset_;
};

// One worker's times for its current tile.
class TimeBiasTile {
 public:
  TimeBiasTile(Arena& arena, const Problem& problem, const Tiling& tiling, bool keep_slots);

  void load_queries(int sequence, Interval rows);
  void load_keys(int sequence, Interval keys);
  TimeBlock part(const Block& block) const;

 private:
  const Problem& problem_;
  Times queries_, keys_;
  int32_t* slots_;
  int first_row_ = 0, first_key_ = 0;
};

// One worker's share of d_ts_w and d_pos_w.
//
// Each entry sums scores from all over the batch. A task adds up its own in f32, in its own fixed
// order and a few thousand at most, and those partial sums are added exactly. So it does not matter
// which worker ran which task.
class TimeGradients {
 public:
  TimeGradients(Arena& arena, const Problem& problem, const Tiling& tiling);

  void clear();
  void start_keys(const Sequence& sequence, Interval keys);
  void add(const BiasStages& stages, const TimeBlock& times, int offset, matrix::BlockC g);
  void finish_tile();
  void finish_keys();

  // Adds up the workers' shares. A worker that OpenMP did not grant has none.
  static void write(std::span<const std::optional<TimeGradients>> shares, const Problem& problem,
                    const Gradients& out);

 private:
  int longest_;
  Interval offsets_;  // key position - query position, for the current keys
  float* by_offset_;
  float* by_slot_;
  ExactSum* offset_sums_;  // [2 * longest_], offset 0 in the middle
  ExactSum* bucket_sums_;  // [kTimeBuckets]
};

}  // namespace tilewright::hstu
