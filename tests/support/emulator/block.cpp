#include "support/emulator/block.h"

#include <exception>
#include <utility>

#include "support/emulator/fault.h"

namespace tilewright::emulator {

Position position;

namespace {

// Threads that wait for each other. All must come by the same line as the first.
struct Meeting {
  int arrived = 0;
  int first = 0;
};

struct Warp {
  Meeting meeting;
  void (*execute)(const Lanes&, Site) = nullptr;
  Lanes operands{};
};

class Scheduler {
 public:
  void run(const Launch& launch, bool reversed, Counters* counters);
  void sync_block(Site site);
  void meet_warp(const char* name, void (*execute)(const Lanes&, Site), void* operands, Site site);

  Block block;

 private:
  static void run_thread();
  void run_block();
  void arrive(Meeting& meeting, const char* name, Site site);
  void open_barrier_if_full();
  void wake(int first, int count);
  void yield();
  [[noreturn]] void report_deadlock() const;

  const Launch* launch_ = nullptr;
  bool reversed_ = false;
  Fibre host_;
  std::array<int, kMostThreads> runnable_{};
  int runnable_count_ = 0;
  int alive_ = 0;
  Meeting barrier_;
  std::array<Warp, kMostThreads / kWarp> warps_;
  std::exception_ptr fault_;
};

// Never destroyed: freeing device memory at exit runs whatever is still queued.
Scheduler& scheduler = *new Scheduler;

void Scheduler::run(const Launch& launch, bool reversed, Counters* counters) {
  launch_ = &launch;
  reversed_ = reversed;
  block.device = launch.device;
  block.counters = counters;
  position.threads = launch.grid.threads;
  position.blocks = static_cast<int>(launch.grid.blocks);
  for (int i = 0; i < position.blocks; ++i) {
    position.block = reversed ? position.blocks - 1 - i : i;
    run_block();
  }
}

void Scheduler::run_block() {
  block.shared.reset(launch_->grid.shared_bytes);
  if (block.counters != nullptr) block.counters->begin_block();
  alive_ = position.threads;
  barrier_ = {};
  for (Warp& warp : warps_) warp.meeting = {};
  for (Thread& thread : std::span(block.threads).first(alive_)) {
    thread.fibre.start(run_thread);
    thread.copies.clear();
    thread.open_group = 0;
    thread.waits_in = "its start";
  }
  runnable_count_ = 0;
  wake(0, alive_);
  position.thread = runnable_[--runnable_count_];
  host_.switch_to(block.thread().fibre);

  if (fault_) std::rethrow_exception(std::exchange(fault_, nullptr));
  if (alive_ > 0) report_deadlock();
  if (block.counters == nullptr) return;
  for (int warp = 0; warp < position.threads / kWarp; ++warp) block.counters->settle(warp);
}

void Scheduler::run_thread() {
  try {
    scheduler.launch_->thread();
    scheduler.block.thread().waits_in = nullptr;
    --scheduler.alive_;
    scheduler.open_barrier_if_full();
  } catch (...) {  // it cannot pass from this stack to the host's by itself
    scheduler.fault_ = std::current_exception();
    scheduler.runnable_count_ = 0;
  }
  scheduler.yield();
}

void Scheduler::arrive(Meeting& meeting, const char* name, Site site) {
  Thread& thread = block.thread();
  thread.waits_in = name;
  thread.site = site;
  if (meeting.arrived++ == 0) meeting.first = position.thread;
  if (const Thread& first = block.threads[meeting.first];
      first.waits_in != name || first.site != site) {
    fail_at(site, "divergent ", name, ": thread ", meeting.first, " waits in ", first.waits_in,
            " at ", first.site);
  }
}

void Scheduler::sync_block(Site site) {
  arrive(barrier_, "sync_block", site);
  open_barrier_if_full();
  yield();
}

// Threads that have returned count as having arrived.
void Scheduler::open_barrier_if_full() {
  if (barrier_.arrived == 0 || barrier_.arrived < alive_) return;
  block.shared.block_has_met();
  if (block.counters != nullptr) {
    ++block.counters->at(block.threads[barrier_.first].site).barriers;
    for (int warp = 0; warp < position.threads / kWarp; ++warp) block.counters->settle(warp);
  }
  barrier_ = {};
  wake(0, position.threads);
}

void Scheduler::meet_warp(const char* name, void (*execute)(const Lanes&, Site), void* operands,
                          Site site) {
  const unsigned thread = position.thread;
  Warp& warp = warps_[thread / kWarp];
  arrive(warp.meeting, name, site);
  if (warp.meeting.arrived == 1) warp.execute = execute;
  if (warp.execute != execute) fail_at(site, "divergent ", name, ": lanes differ in its types");
  warp.operands[thread % kWarp] = operands;
  if (warp.meeting.arrived == kWarp) {
    warp.meeting = {};
    if (block.counters != nullptr) block.counters->settle(thread / kWarp);
    execute(warp.operands, site);
    wake(round_down(thread, kWarp), kWarp);
  }
  yield();
}

void Scheduler::wake(int first, int count) {
  for (int i = 0; i < count; ++i) {
    const int thread = first + (reversed_ ? i : count - 1 - i);
    if (block.threads[thread].waits_in != nullptr) runnable_[runnable_count_++] = thread;
  }
}

void Scheduler::yield() {
  Fibre& fibre = block.thread().fibre;
  if (runnable_count_ == 0) return fibre.switch_to(host_);
  const int next = runnable_[--runnable_count_];
  if (std::exchange(position.thread, next) != next) fibre.switch_to(block.thread().fibre);
}

// With no thread waiting for its warp, all that are alive would be at the barrier, and it would
// have opened.
void Scheduler::report_deadlock() const {
  const auto* warp = warps_.data();
  while (warp->meeting.arrived == 0) ++warp;
  position.thread = warp->meeting.first;
  const Thread& stuck = block.threads[position.thread];
  int absent = round_down(position.thread, kWarp);
  while (block.threads[absent].waits_in == stuck.waits_in) ++absent;
  const Thread& other = block.threads[absent];
  std::ostringstream where;
  other.waits_in == nullptr ? where << "has returned"
                            : where << "waits in " << other.waits_in << " at " << other.site;
  fail_at(stuck.site, "deadlock: only ", warp->meeting.arrived, " lanes reach ", stuck.waits_in,
          "; thread ", absent, ' ', where.str());
}

}  // namespace

Block& block() { return scheduler.block; }

void run_grid(const Launch& launch, bool reversed, Counters* counters) {
  scheduler.run(launch, reversed, counters);
}

void meet_warp(const char* name, void (*execute)(const Lanes&, Site), void* operands, Site site) {
  scheduler.meet_warp(name, execute, operands, site);
}

void sync_block(Site site) { scheduler.sync_block(site); }

void sync_warp(Site site) {
  const auto execute = [](const Lanes&, Site) {
    block().shared.warp_has_met(position.thread / kWarp);
  };
  meet_warp("sync_warp", execute, nullptr, site);
}

}  // namespace tilewright::emulator
