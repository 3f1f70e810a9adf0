#include "core/crew.h"

#include <strings.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <exception>

#include "core/parallel.h"

namespace tilewright {
namespace {

constexpr uint32_t kThreadBits = 13, kThreadMask = (1U << kThreadBits) - 1;  // see max_threads()

thread_local Crew* led_crew = nullptr;

// Longer than threads differ within an operator, and short enough to free a core that is shared.
std::chrono::microseconds spin_time() {
  static const char* const kPolicy = std::getenv("OMP_WAIT_POLICY");
  static const bool kIsPassive = kPolicy != nullptr && strcasecmp(kPolicy, "passive") == 0;
  return std::chrono::microseconds(kIsPassive ? 0 : 500);
}

// Returns the new value. Reading the clock paces the loop, as a pause instruction would.
uint32_t await_change(const std::atomic<uint32_t>& word, uint32_t old) {
  const auto deadline = std::chrono::steady_clock::now() + spin_time();
  while (word.load() == old) {
    if (std::chrono::steady_clock::now() >= deadline) word.wait(old);
  }
  return word.load();
}

}  // namespace

Crew* Crew::current() { return led_crew; }

void Crew::run(int threads, const std::function<void()>& lead) {
  if (threads == 1 || led_crew != nullptr) return lead();
  Crew crew;
  std::exception_ptr failure;
  parallel(threads, [&](Team team) {
    if (team.worker > 0) return crew.follow(team.worker);
    crew.size_ = team.size;
    led_crew = &crew;
    try {
      lead();
    } catch (...) {
      failure = std::current_exception();
    }
    led_crew = nullptr;
    crew.announce(0);
  });
  if (failure) std::rethrow_exception(failure);
}

void Crew::announce(uint32_t threads) {
  order_ = (order_.load() | kThreadMask) + 1 + threads;
  order_.notify_all();
}

// A worker may miss orders that are not for it, so it reads nothing else until one is.
void Crew::follow(int worker) {
  for (uint32_t order = await_change(order_, 0); (order & kThreadMask) != 0;
       order = await_change(order_, order)) {
    const auto threads = static_cast<int>(order & kThreadMask);
    if (worker >= threads) continue;
    body_(closure_, {worker, threads, this});
    if (--working_ == 0) working_.notify_one();
  }
}

void Crew::dispatch(int threads, void (*body)(const void*, Team), const void* closure) {
  threads = std::min(threads, size_);
  body_ = body;
  closure_ = closure;
  working_ = threads - 1;
  announce(threads);
  body(closure, {0, threads, this});
  for (uint32_t left = working_; left != 0;) left = await_change(working_, left);
}

void Crew::barrier(int threads) {
  const uint32_t passed = barriers_;
  if (++arrived_ < static_cast<uint32_t>(threads)) return void(await_change(barriers_, passed));
  arrived_ = 0;
  ++barriers_;
  barriers_.notify_all();
}

}  // namespace tilewright
