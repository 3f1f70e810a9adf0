#include "blas/counts.h"

#include <pthread.h>

#include <atomic>
#include <cinttypes>

#include "blas/settings.h"

namespace tilewright::blas {
namespace {

struct Tally {
  const char* routine;
  std::atomic<int64_t> by_route[3];
};

constinit Tally tallies[] = {{"dgemm", {}}, {"dsyrk", {}}};

// A child reports only its own calls.
[[gnu::constructor]] void reset_in_children() {
  pthread_atfork(nullptr, nullptr, [] {
    for (Tally& tally : tallies) {
      for (auto& calls : tally.by_route) calls = 0;
    }
  });
}

// A routine that was never called has no line, which keeps shells and other children silent.
[[gnu::destructor]] void print_counts() {
  for (const Tally& tally : tallies) {
    const auto& [emulated, host, native] = tally.by_route;
    if (emulated + host + native == 0) continue;
    say("%s: %" PRId64 " emulated, %" PRId64 " by the program's BLAS, %" PRId64 " native",
        tally.routine, emulated.load(), host.load(), native.load());
  }
}

}  // namespace

void count(Routine routine, Route route) {
  if (!settings().counts) return;  // threads with small products would fight over the cache line
  ++tallies[static_cast<int>(routine)].by_route[static_cast<int>(route)];
}

}  // namespace tilewright::blas
