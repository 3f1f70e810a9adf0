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
