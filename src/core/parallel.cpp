#include "core/parallel.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <thread>

#include "core/check.h"
#include "core/crew.h"

namespace tilewright {
namespace {

// About 3 us on one core, which is several times the cost of opening a region.
constexpr double kFlopsPerThread = 3e5;

// Far above any machine's core count: libgomp aborts the process when it cannot start a thread.
constexpr int kThreadLimit = 4096;

// libgomp's threads do not survive fork(), but its record of them does. The handler is registered
// at load, not at first use, because another library may have opened a region before the fork.
std::atomic<bool> in_forked_child = false;
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });

}  // namespace

void Team::barrier() const {
  if (size == 1) return;  // no region of ours is open, and the caller's own must not be touched
  if (crew != nullptr) return crew->barrier(size);
#pragma omp barrier
}

int max_threads(const Context& context) {
  Checker("context").that(context.threads >= 0 && context.threads <= kThreadLimit,
                          "threads must be in [0, ", kThreadLimit, "], got ", context.threads);
  if (in_forked_child) return 1;
  return context.threads > 0 ? context.threads : omp_get_max_threads();
}

int threads_for(const Context& context, double flops) {
  return static_cast<int>(std::clamp<double>(flops / kFlopsPerThread, 1, max_threads(context)));
}

void set_threads(int threads) { omp_set_num_threads(max_threads({.threads = threads})); }

// With OMP_PROC_BIND, OpenMP has already narrowed this thread's mask to the first of its places.
std::vector<int> allowed_cpus([[maybe_unused]] int thread_id) {
  std::vector<int> cpus;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    const size_t known = cpus.size();
    cpus.resize(known + omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cpus.data() + known);
  }
#if defined(__linux__)
  cpu_set_t mask[kMaxCpus / CPU_SETSIZE];
  if (cpus.empty() && sched_getaffinity(thread_id, sizeof(mask), mask) == 0) {
    for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
      if (CPU_ISSET_S(cpu, sizeof(mask), mask)) cpus.push_back(cpu);
    }
  }
#else
  for (int cpu = 0; cpu < omp_get_num_procs(); ++cpu) cpus.push_back(cpu);
#endif
  return cpus;
}

void run_parallel(int threads, void (*body)(const void*, Team), const void* closure) {
  if (threads == 1) return body(closure, {0, 1});
  if (Crew* crew = Crew::current()) return crew->dispatch(threads, body, closure);
#pragma omp parallel num_threads(threads)
  body(closure, {omp_get_thread_num(), omp_get_num_threads()});
}

// Waits last a few microseconds, too short to sleep; yielding keeps shared cores moving.
void Turn::wait_for(int rank) const {
  while (passed_.load(std::memory_order_acquire) != rank) std::this_thread::yield();
}

}  // namespace tilewright
