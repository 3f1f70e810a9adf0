// Threads. OpenMP stays behind this header, and an operator opens one region per call.
#pragma once

#include <atomic>
#include <utility>
#include <vector>

#include "core/integer.h"
#include "tilewright/context.h"

namespace tilewright {

class Crew;

// A worker's view of its region. OpenMP may grant fewer workers than were asked for.
struct Team {
  int worker;
  int size;
  Crew* crew = nullptr;  // if the workers are one's

  void barrier() const;
  // This worker's even share [first, end) of `count` things.
  template <class Index>
  std::pair<Index, Index> share(Index count) const {
    return {int64_t{count} * worker / size, int64_t{count} * (worker + 1) / size};
  }
};

// The threads that a call may use: 1 in a forked child, where libgomp would hang.
int max_threads(const Context& context);

// The same, but no more than `flops` of work can keep busy.
int threads_for(const Context& context, double flops);

// Sets OpenMP's count for the calling thread. A new thread starts from OMP_NUM_THREADS, whatever
// its maker had set.
void set_threads(int threads);

inline constexpr int kMaxCpus = 8192;  // Linux's own limit

// The hardware threads that a thread's workers may run on. 0 is the calling thread.
std::vector<int> allowed_cpus(int thread_id = 0);

void run_parallel(int threads, void (*body)(const void*, Team), const void* closure);

// Calls body(team) on each worker. It must not throw.
template <class Body>
void parallel(int threads, const Body& body) {
  const auto call = [](const void* closure, Team team) {
    (*static_cast<const Body*>(closure))(team);
  };
  run_parallel(threads, call, &body);
}

// Hands out 0, 1, 2, ... in order, each to whichever worker is free first.
class TaskQueue {
 public:
  explicit TaskQueue(int64_t count) : count_(count) {}

  // For a count that is known only inside the region. A barrier must follow.
  void resize(int64_t count) { count_ = count; }

  void drain(const auto& run) {
    for (int64_t task = take(); task < count_; task = take()) run(task);
  }

  // The same worker gets the same tasks on every call, and so may find their data in its cache.
  void deal(Team team, const auto& run) const {
    for (int64_t task = team.worker; task < count_; task += team.size) run(task);
  }

 private:
  int64_t take() { return next_.fetch_add(1, std::memory_order_relaxed); }

  alignas(kCacheLine) std::atomic<int64_t> next_ = 0;
  int64_t count_;
};

// Lets workers update shared memory in a fixed order, so that a sum has the same bits on every run.
class Turn {
 public:
  // Returns once pass() has been called `rank` times.
  void wait_for(int rank) const;
  void pass() { passed_.fetch_add(1, std::memory_order_release); }

 private:
  std::atomic<int> passed_ = 0;
};

}  // namespace tilewright
