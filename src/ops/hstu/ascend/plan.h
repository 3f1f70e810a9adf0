// The common planner's tiles and schedule, for Ascend's figures, and what they take of a group.
#pragma once

#include "ops/hstu/ascend/entry.h"
#include "ops/hstu/plan.h"

namespace tilewright::hstu::npu {

// Each is off only to measure what it saves. HstuTuning has the others.
struct Techniques {
  bool ring = true;       // the cube core runs ahead of the vector cores
  bool nz = true;         // scores stay in NZ
  bool pin = true;        // a task loads its pinned side once, and not for each step
  bool keep_sums = true;  // in L0C for a whole task; otherwise each step adds to the result
};

// What fixes the workspace. A call that needs more takes more launches.
struct Capacities {
  // A task's sums are rounded into the result after each band of this many streamed blocks. That
  // is 32768 tokens, so the lengths of today's models are rounded once.
  int band_blocks = 256;
  // Of f32 sums for dq, and no fewer than a band's. They take at most a third of L2.
  int dq_blocks = 512;
  // A program is launched on reaching this size. Its 20,000 steps take far longer than a launch.
  int64_t program_bytes = 1 << 20;
};

struct Settings {
  Techniques techniques = {};
  Capacities capacities = {};
};

struct Plan {
  Pinned pinned;
  int pinned_blocks, streamed_blocks;  // in a tile
  int most_pinned_blocks;              // that L0C has sums for, whatever the batch
  Schedule schedule;
  Layout layout;
  int groups;
  HstuTuning tuning;
  Settings settings;
};

// `pass` is not round_dq, which runs in the backward pass's plan.
Plan plan_pass(Pass pass, const Geometry& geometry, const HstuOptions& options, int groups,
               const Settings& settings = {});

}  // namespace tilewright::hstu::npu
