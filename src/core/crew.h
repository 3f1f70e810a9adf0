// Threads that stay at hand between many short parallel() calls, as in a language model's step.
//
// Opening an OpenMP region costs a system call or two. Worse, libgomp stops spinning once the
// process has more of its threads than cores, as it has when torch has run on another thread. A
// crew opens one region, and parallel() hands work to it through one cache line.
#pragma once

#include <atomic>
#include <functional>

#include "core/integer.h"

namespace tilewright {

struct Team;

class Crew {
 public:
  // Calls `lead` on this thread, with `threads` - 1 others waiting for its parallel() calls.
  static void run(int threads, const std::function<void()>& lead);
  // That this thread leads, or null.
  static Crew* current();

  void dispatch(int threads, void (*body)(const void*, Team), const void* closure);
  void barrier(int threads);

 private:
  void announce(uint32_t threads);
  void follow(int worker);

  int size_ = 1;
  // A count of orders above the number of threads that the last is for. No threads means the end.
  alignas(kCacheLine) std::atomic<uint32_t> order_ = 0;
  void (*body_)(const void*, Team) = nullptr;
  const void* closure_ = nullptr;
  alignas(kCacheLine) std::atomic<uint32_t> working_ = 0;
  alignas(kCacheLine) std::atomic<uint32_t> arrived_ = 0, barriers_ = 0;
};

}  // namespace tilewright
