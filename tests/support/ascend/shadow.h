// Who last touched each byte of one memory, and whether a new access is ordered after them.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "support/ascend/api/types.h"

namespace AscendC::model {

// Each pipe of a core is a timeline, on which its calls are ticks. One more counts the waits that
// stop the scalar unit: unlike its loads and stores, those precede all that it queues later.
constexpr int kIssue = PIPE_ALL, kCoreTimelines = kIssue + 1;
constexpr int kGroupCores = 3;

// For each timeline of a group, the last tick that is known to have finished. Nothing orders two
// groups, so no clock spans them.
struct Clock : std::array<uint32_t, kGroupCores * kCoreTimelines> {
  void join(const Clock& other);
};

enum class Use : uint8_t {
  read,
  read_in_place,  // by a call that then writes the same elements
  carry,          // a read that passes unwritten bytes on, as poison
  cached,         // a scalar read of GM, through a cache that no write updates
  write,
  atomic,
};

struct Access {
  uint32_t run = 0;  // counts the groups of all launches; 0 is the host
  uint32_t tick = 0;
  uint8_t timeline = 0;
  Use use = Use::write;
  bool in_order = false;  // it cannot overtake an earlier call of its pipe that says the same
  int group = 0;
  const char* name = "";
  Site site{};
};

class Shadow {
 public:
  enum class Problem { none, unwritten, unordered, overlap, stale_cache };
  struct Verdict {
    Problem problem = Problem::none;
    int64_t at = 0;
    Access earlier = {};
  };

  // `known` is the clock at the access's start. Runs before `first_run` are of finished launches.
  Verdict record(int64_t begin, int64_t end, const Access& access, const Clock& known,
                 uint32_t first_run);
  void written_by_host(int64_t begin, int64_t end);

 private:
  struct State {
    bool written = false;
    Access write;
    std::vector<Access> since;  // reads and atomic sums: the latest of each kind on each timeline
  };
  using States = std::map<int64_t, State>;

  States::iterator split(int64_t at);

  States states_{{0, {}}};  // each holds up to the next one's key
};

}  // namespace AscendC::model
