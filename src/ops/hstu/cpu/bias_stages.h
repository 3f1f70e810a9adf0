// Vector passes for the biases and their gradients. Compiled per vector width.
#pragma once

#include "matrix/blocks.h"
#include "ops/hstu/time_buckets.h"

namespace tilewright::hstu {

// Times, each also split into three floats whose sum it is. Each float has 22 significant bits or
// fewer, so differences are exact part by part, and summing them from the top rounds only where
// the result is large. That keeps 64-bit integers, which most vector units lack, out of the loop.
struct Times {
  int64_t* exact;
  float* high;
  float* middle;
  float* low;
};

struct TimeBlock {
  int rows, cols;  // `cols` is a multiple of the vector width
  Times queries;   // from the block's first row
  Times keys;      // from its first column
  int32_t* slots;  // [rows][cols], written if not null: each score's 16 * bucket + its lane
};

struct BiasTables {
  const float* by_offset;  // centred on the block's corner
  const float* by_bucket;  // [kTimeBuckets]
  const float* edges;      // [kTimeBuckets]: each bucket's least distance, less a half
};

struct BiasStages {
  // x[r][c] += by_offset[c - r] + by_bucket[bucket of (r, c)].
  void (*add_time_bias)(const TimeBlock& block, BiasTables tables, matrix::BlockC x);
  // by_offset[c - r] += g[r][c], and by_slot[slot of (r, c)] += g[r][c].
  void (*sum_time_gradients)(const TimeBlock& block, matrix::BlockC g, float* by_offset,
                             float* by_slot);
  void (*add_block)(int rows, int cols, matrix::BlockC from, matrix::BlockC to);
};

}  // namespace tilewright::hstu
