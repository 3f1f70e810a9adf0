// The plan of a call, which kernels make and read, so that the host never needs a length.
#pragma once

#include "ops/hstu/cuda/arguments.cuh"
#include "ops/hstu/cuda/tiling.h"
#include "ops/hstu/schedule.h"

namespace tilewright::hstu::cuda {

// One block of a sequence's pinned side, for one head.
struct alignas(16) Task {
  int sequence, head, block;
  int worker;  // unless the scheduler is the dynamic one
};

struct alignas(16) QueryTile {
  Cover cover;
  int sequence;
  int rows;  // 0 in a slot that no sequence uses
};

// Of sequence b's query tiles. One spare slot for each gives all of them room without a prefix sum.
constexpr int64_t first_slot(int b, int64_t query_row, int tile_queries) {
  return static_cast<int64_t>(static_cast<uint64_t>(query_row) / tile_queries) + b;
}

// Sequences are ordered by class of length: eight to an octave, for lengths below 2^32.
inline constexpr int kLengthClasses = 256;

struct Counters {
  uint32_t faults;  // if there are any, nothing else in the plan means anything
  uint32_t tasks, drawn;
  uint32_t tasks_in_class[kLengthClasses];
};

struct Plan {
  Tiling tiling;
  Pinned pinned;
  Scheduler scheduler;
  int workers;
  int64_t slots;  // of query_tiles
  Counters* counters;
  Sequence* sequences;
  QueryTile* query_tiles;
  Task* tasks;
  float* peak_scales;  // of each sequence's attn_scale, if a backward pass has that

  TILEWRIGHT_DEVICE float peak_scale(int b) const {
    return peak_scales == nullptr ? 1 : load(peak_scales + b);
  }
};

// Takes scratch and queues the kernels that check the batch and fill the plan, for at most
// `resident` workers. They write no output.
Plan make_plan(Call& call, const Batch& batch, const Arguments& arguments, const Tiling& tiling,
               Pinned pinned, Scheduler scheduler, int resident);

// Waits until all the copies that the block has started are there.
TILEWRIGHT_DEVICE void await(Site site = {}) {
  commit_copies();
  wait_copies();
  sync_block(site);
}

// A persistent block's current task, in shared memory. Kernels read it again wherever they need it,
// since the main loops have no registers to spare.
class TaskFeed {
 public:
  TILEWRIGHT_DEVICE void start() { store(&index_, uint32_t{kNone}); }

  // All of the block's threads call this. Its barrier also ends the previous task.
  TILEWRIGHT_DEVICE bool next(const Plan& plan) {
    sync_block();
    if (warp_index() == 0) {
      const uint32_t index = find(plan);
      if (lane_index() == 0) take(plan, index);
    }
    sync_block();
    return load(&index_) != kNone;
  }

  TILEWRIGHT_DEVICE Task task() const { return load(&task_); }
  TILEWRIGHT_DEVICE Sequence sequence() const { return load(&sequence_); }

 private:
  static constexpr uint32_t kNone = ~uint32_t{0};  // which also comes before 0

  TILEWRIGHT_DEVICE void take(const Plan& plan, uint32_t index) {
    store(&index_, index);
    if (index == kNone) return;
    const Task task = load(plan.tasks + index);
    store(&task_, task);
    store(&sequence_, load(plan.sequences + task.sequence));
  }

  TILEWRIGHT_DEVICE uint32_t find(const Plan& plan) const {
    const uint32_t count = load(&plan.counters->faults) == 0 ? load(&plan.counters->tasks) : 0;
    // Taking the next task when free is the least-loaded rule, with true times for costs.
    if (plan.scheduler == Scheduler::dynamic) {
      const uint32_t index = lane_index() == 0 ? atomic_add(&plan.counters->drawn, 1) : 0;
      return index < count ? index : kNone;
    }
    uint32_t first = load(&index_) + 1;
    sync_warp();
    for (; first < count; first += kWarp) {
      const uint32_t index = first + lane_index();
      const bool mine = index < count && load(&plan.tasks[index].worker) == block_index();
      if (ballot(mine) == 0) continue;
      return reduce_lanes(mine ? index : kNone, kWarp,
                          [](uint32_t a, uint32_t b) { return lesser(a, b); });
    }
    return kNone;
  }

  Task task_;
  Sequence sequence_;
  uint32_t index_;
};

// The streamed tiles that a task's mask touches, in order. A warp tests 32 at a time, so the mask's
// intervals stay out of the main loop's registers.
class TileWalk {
 public:
  struct Step {
    int index;   // -1 after the last
    bool whole;  // no score of it is hidden

    TILEWRIGHT_DEVICE explicit operator bool() const { return index >= 0; }
  };
  struct Candidate {
    Cover cover;
    Interval keys;
  };

  // `candidate_at(index)` describes one of the `count` tiles.
  template <class CandidateAt>
  TILEWRIGHT_DEVICE Step next(int count, CandidateAt candidate_at) {
    while (++index_ < count) {
      const int bit = index_ % kWarp;
      if (bit == 0) {
        Candidate mine{};
        if (lane_index() < count - index_) mine = candidate_at(index_ + lane_index());
        touched_ = ballot(mine.cover.touches(mine.keys));
        whole_ = ballot(mine.cover.full.contains(mine.keys));
      }
      if (touched_ >> bit & 1) return {index_, (whole_ >> bit & 1) != 0};
      if (touched_ >> bit == 0) index_ |= kWarp - 1;
    }
    return {-1, false};
  }

 private:
  int index_ = -1;
  uint32_t touched_ = 0, whole_ = 0;
};

}  // namespace tilewright::hstu::cuda
