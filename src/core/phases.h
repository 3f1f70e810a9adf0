// For a region that goes through many lists of tasks, with a barrier after each.
#pragma once

#include "core/parallel.h"

namespace tilewright {

// Each worker has its own, and all make the same calls.
class Phases {
 public:
  struct alignas(kCacheLine) Counter {
    std::atomic<int64_t> next = 0;
  };

  Phases(Counter& shared, Team team) : shared_(shared), team_(team) {}

  // Hands out 0, 1, ..., count - 1 as a TaskQueue does, and returns when all are done.
  void run(int count, const auto& task) {
    for (int64_t index = take(); index < count; index = take()) task(static_cast<int>(index));
    start_ += count + team_.size;  // every worker has drawn one blank, so nothing needs resetting
    team_.barrier();
  }

 private:
  int64_t take() { return shared_.next.fetch_add(1, std::memory_order_relaxed) - start_; }

  Counter& shared_;
  Team team_;
  int64_t start_ = 0;
};

}  // namespace tilewright
