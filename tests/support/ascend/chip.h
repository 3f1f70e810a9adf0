// The model's state: global memory, and the one group of cores that is running.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <sstream>

#include "support/ascend/api/ordering.h"
#include "support/ascend/model.h"
#include "support/ascend/shadow.h"

namespace AscendC::model {

// Fills whatever the hardware leaves undefined. Any two or four aligned bytes of it are a NaN.
constexpr uint16_t kPoison = 0xFFA5;
// Repeats `element` over `bytes`.
void fill(std::span<std::byte> bytes, const void* element = &kPoison, int size = sizeof(kPoison));

std::ostream& operator<<(std::ostream& stream, Site site);
const char* name_of(pipe_t pipe);

template <class... Parts>
[[noreturn, gnu::cold]] void fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Fault(message.str());
}

// An allocation of GM, or a local memory.
struct Storage {
  std::span<std::byte> bytes;
  int64_t address = 0;  // of the first byte, as kernels know it
  Shadow shadow;
  Traffic* traffic = nullptr;  // where the running profile counts it
};

// The one that holds `address`, or null.
Storage* find_allocation(int64_t address);
// Null unless one is running.
Profile* current_profile();

struct Flag {
  std::optional<Clock> set;  // what will have finished when it fires
  Site site{};               // of that set
  // The last wait, which the next set must follow.
  int wait_timeline = 0;
  uint32_t wait_tick = 0;
  bool allocated = false;
};

// The sets of one cross-core id, from one core to another.
struct Counter {
  std::deque<std::pair<Clock, Site>> sets;  // not yet consumed
  std::vector<uint32_t> wait_ticks;         // of those that are
};

struct Core {
  static constexpr int kEventIds = 6;  // CANN keeps 6 and 7
  static constexpr int kCrossCoreIds = 11;
  enum class Setup { none, bare, with_pipe };

  int index = 0;  // in its group: the vector cores, then the cube
  bool is_cube() const { return index == kGroupCores - 1; }
  bool has(pipe_t pipe) const;
  int timeline(int pipe) const { return index * kCoreTimelines + pipe; }

  // What has finished before the pipe's next call starts, and before a flag that it sets now fires.
  const Clock& before_next(pipe_t pipe);
  Clock after_all(pipe_t pipe);
  // Holds the pipe's later calls, or with PIPE_S those of every pipe. Returns the wait's own tick.
  std::pair<int, uint32_t> hold(pipe_t pipe, const Clock& until);

  std::array<uint32_t, kCoreTimelines> ticks{};
  std::array<Clock, PIPE_ALL> known{};
  std::map<std::pair<HardEvent, int>, Flag> flags;
  std::array<std::array<Counter, kGroupCores>, kCrossCoreIds> inbox;  // by id and sender

  Setup setup = Setup::none;
  std::map<Memory, int64_t> handed_out;  // bytes, by the TPipe
  int buffers = 0;
  std::map<Memory, Storage> memories;

  bool atomic = false;
  bool drained = false;  // nothing has been queued since the last PIPE_ALL
  Counters counters;
};

struct Group {
  int index = 0, blocks = 0;
  uint32_t run = 0, first_run = 0;  // see Access
  std::optional<KernelType> type;
  std::array<Core, kGroupCores> cores;

  bool is_mixed() const { return type == KERNEL_TYPE_MIX_AIC_1_2; }
};

Group& this_group();
Core& this_core();
std::string core_name(int group, int core);
Storage& local_memory(Memory memory);

// Lets the group's other cores run until `ready`. If none can, that is a deadlock at `where`.
void block_until(const std::function<bool()>& ready, std::string where);
// Each is a Fault if the core, or its finished group, has left something behind.
void check_exit(const Core& core);
void check_exit(const Group& group);

void run_kernel(uint32_t blocks, const std::function<void()>& kernel);

}  // namespace AscendC::model
