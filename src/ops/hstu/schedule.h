// Cutting a batch into tasks, and dealing them to workers. It needs only lengths and masks.
#pragma once

#include <vector>

#include "core/parallel.h"
#include "ops/hstu/problem.h"

namespace tilewright::hstu {

// One block of a sequence's pinned side, for some heads.
struct Task {
  int sequence;
  int block;
  Interval heads;
  int cost;    // tiles that are not empty
  int worker;  // who runs it, or for the dynamic scheduler, who would if costs were exact
};

enum class Pinned { queries, keys };

struct Cut {
  Pinned pinned;
  int queries;              // per tile
  int keys;                 // per tile
  bool join_heads = false;  // a task takes all heads, in order
};

// Where a task stands in its batch.
struct Place {
  int64_t pair;  // of a sequence and a head
  int block;
  int64_t index;  // among `tasks`, in the order in which they are started
  int64_t tasks;
};

// Who runs a task under the three schedulers that ignore costs.
constexpr int fixed_worker(Scheduler scheduler, const Place& place, int workers) {
  if (scheduler == Scheduler::round_robin) return place.block % workers;
  return static_cast<int>(scheduler == Scheduler::per_head ? place.pair % workers
                                                           : place.index * workers / place.tasks);
}

// The others take the longest sequence first.
constexpr bool keeps_storage_order(Scheduler scheduler) {
  return scheduler == Scheduler::per_head || scheduler == Scheduler::even_split;
}

// Sequence by sequence, block by block, head by head.
std::vector<Task> list_tasks(const Geometry& geometry, const Cut& cut);

class Schedule {
 public:
  Schedule() = default;
  // A sequence's key blocks stay in ascending order, so that a task may wait for an earlier one.
  Schedule(const Geometry& geometry, std::vector<Task> tasks, Pinned pinned, Scheduler scheduler,
           int workers);

  // In the order in which they are started.
  const std::vector<Task>& tasks() const { return tasks_; }

  // Runs this worker's share. `queue` counts tasks().size(), and is shared by the team.
  void run(Team team, TaskQueue& queue, const auto& run_task) const {
    // Taking the next task when free is the least-loaded rule, with true times for costs.
    if (scheduler_ == Scheduler::dynamic) {
      return queue.drain([&](int64_t index) { run_task(tasks_[index]); });
    }
    for (const Task& task : tasks_) {
      if (task.worker % team.size == team.worker) run_task(task);
    }
  }

 private:
  std::vector<Task> tasks_;
  Scheduler scheduler_ = Scheduler::dynamic;
};

}  // namespace tilewright::hstu
