// Tiles and schedules for one call: a pure function of its geometry and of facts about a machine.
//
// The number of workers may change a tile's pinned side, but only where no sum's order depends on
// it. That is why results have the same bits for any number of threads.
#pragma once

#include "ops/hstu/schedule.h"
#include "ops/hstu/tiles.h"

namespace tilewright::hstu {

struct PlanRequest {
  Machine machine;
  int element_bytes;  // of the products' operands
  int workers;
  Scheduler scheduler = Scheduler::dynamic;
  HstuTuning tuning = {};
};

struct Tiling {
  int queries;
  int keys;
  BlockShape block;  // its sides divide the tile's
};

struct ForwardPlan {
  Tiling tiling;
  Schedule schedule;
  HstuTuning tuning;
};

ForwardPlan plan_forward(const Geometry& geometry, const PlanRequest& request);

// Bias gradients that sum over tasks.
struct SharedSums {
  bool over_heads = false;  // drab with one head for several
  bool over_keys = false;   // the time and position tables
};

// Key tasks give dk and dv. Either they also take turns at adding to dq, or query tasks recompute
// the scores to get it.
struct BackwardPlan {
  Tiling tiling;
  Schedule key_tasks;
  Schedule query_tasks;
  bool one_pass;
};

BackwardPlan plan_backward(const Geometry& geometry, const PlanRequest& request, SharedSums sums);

// An upper bound on the forward pass's flops, for deciding how many threads are worth starting.
double dense_flops(const Geometry& geometry);

}  // namespace tilewright::hstu
