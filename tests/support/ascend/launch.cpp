// Running a kernel: group after group, with a fibre for each core. A core runs until it waits for
// another. No order of cores is special, since hazards are found from clocks.
#include <exception>
#include <utility>

#include "support/ascend/chip.h"
#include "support/emulator/fibre.h"

namespace AscendC {
namespace model {
namespace {

struct Thread {
  tilewright::emulator::Fibre fibre;
  bool done = false;
  const std::function<bool()>* ready = nullptr;  // while it is blocked
  std::string where;
};

int group_count = 20;
uint32_t runs = 0;

const std::function<void()>* running_kernel = nullptr;
Group* running_group = nullptr;
int running_core = 0;
tilewright::emulator::Fibre scheduler;
std::array<Thread, kGroupCores> threads;
std::exception_ptr thrown;

void run_core() {
  try {
    (*running_kernel)();
    check_exit(this_core());
  } catch (...) {
    thrown = std::current_exception();
  }
  threads[running_core].done = true;
  threads[running_core].fibre.switch_to(scheduler);
}

// The first vector core starts alone, and its first line tells whether there are others.
void run(Group& group) {
  running_group = &group;
  for (int core = 0; core < kGroupCores; ++core) {
    group.cores[core].index = core;
    threads[core].done = false;
    threads[core].ready = nullptr;
    threads[core].fibre.start(run_core);
  }
  for (bool waiting = true; waiting;) {
    bool moved = false;
    waiting = false;
    for (running_core = 0; running_core < (group.is_mixed() ? kGroupCores : 1); ++running_core) {
      Thread& thread = threads[running_core];
      if (!thread.done && (thread.ready == nullptr || (*thread.ready)())) {
        scheduler.switch_to(thread.fibre);
        if (thrown) std::rethrow_exception(std::exchange(thrown, nullptr));
        moved = true;
      }
      waiting |= !thread.done;
    }
    if (moved || !waiting) continue;
    std::string stuck;
    for (const Thread& thread : threads) stuck += thread.done ? "" : "\n  " + thread.where;
    fail("deadlock:", stuck);
  }
  check_exit(group);
}

}  // namespace

Groups::Groups(int count) : before_(std::exchange(group_count, count)) {}
Groups::~Groups() { group_count = before_; }
int Groups::count() { return group_count; }

void run_kernel(uint32_t blocks, const std::function<void()>& kernel) {
  if (blocks == 0) fail("a launch needs at least one block");
  running_kernel = &kernel;
  const uint32_t first_run = runs + 1;
  Profile* profile = current_profile();
  if (profile != nullptr) ++profile->launches;
  for (uint32_t index = 0; index < blocks; ++index) {
    Group group{static_cast<int>(index), static_cast<int>(blocks), ++runs, first_run, {}, {}};
    run(group);
    if (profile == nullptr) continue;
    for (const Core& core : std::span(group.cores).first(group.is_mixed() ? kGroupCores : 1)) {
      (core.is_cube() ? profile->cubes : profile->vectors).push_back(core.counters);
    }
  }
}

void declare_kernel(KernelType type) {
  running_group->type = type;
  if (running_group->is_mixed() && running_group->blocks > group_count) {
    fail("a mixed launch of ", running_group->blocks, " blocks exceeds the ", group_count,
         " groups");
  }
}

Group& this_group() {
  if (!running_group->type) fail("a kernel must open with KERNEL_TASK_TYPE_DEFAULT");
  return *running_group;
}

Core& this_core() { return this_group().cores[running_core]; }
bool on_cube() { return this_core().is_cube(); }

std::string core_name(int group, int core) {
  std::string block = "block " + std::to_string(group);
  if (!this_group().is_mixed()) return block;
  return block + (core == kGroupCores - 1 ? ", AIC" : ", AIV " + std::to_string(core));
}

void block_until(const std::function<bool()>& ready, std::string where) {
  if (ready()) return;
  Thread& thread = threads[running_core];
  thread.ready = &ready;
  // A fault abandons this stack, and a plain move would leave the old text's memory on it.
  thread.where = std::exchange(where, {});
  thread.fibre.switch_to(scheduler);
  thread.ready = nullptr;
}

}  // namespace model

int64_t GetBlockNum() { return model::this_group().blocks; }
int64_t GetSubBlockIdx() { return model::on_cube() ? 0 : model::this_core().index; }
int64_t GetBlockIdx() {
  const model::Group& group = model::this_group();
  return group.is_mixed() && !model::on_cube() ? 2 * group.index + GetSubBlockIdx() : group.index;
}

}  // namespace AscendC
