// A model of the Ascend 910B, as tests see it. It stands in for kernel_operator.h, acl/acl.h and
// ascend/launch.h, so kernels and their host code run unchanged.
//
// Calls take effect at once, in program order. What the hardware may reorder is checked, not
// sampled: any two accesses to one byte, one of them a write, are a Fault unless a chain of flags
// and barriers orders them. So are reads of unwritten memory, overflow of a buffer or a field,
// misalignment, calls on the wrong core, unbalanced flags and deadlock.
//
// It shows nothing of speed, or of how Exp, Div and Mmad round. It serves one host thread.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <stdexcept>
#include <vector>

#include "support/ascend/api/types.h"

namespace AscendC::model {

// A mistake in a kernel or in its launch. It is no Error, so that no test takes it for a refusal.
struct Fault : std::logic_error {
  using std::logic_error::logic_error;
};

// The chip's groups of a cube core and two vector cores: a 910B4's 20, except while one of these
// lives.
class Groups {
 public:
  explicit Groups(int count);
  ~Groups();
  Groups(const Groups&) = delete;
  Groups& operator=(const Groups&) = delete;

  static int count();

 private:
  int before_;
};

struct Counters {
  // By pipe. Its bytes are those that it moves to or from GM, or for MTE1 into L0A and L0B.
  std::array<int64_t, PIPE_ALL> calls{}, bytes{};
  int64_t multiply_adds = 0;  // of Mmad, padded to whole fractals
  int64_t events = 0;         // waits for a flag of the core's own
  int64_t scalar_waits = 0;   // those of them that stop the scalar unit
  int64_t barriers = 0;       // on one pipe
  int64_t full_barriers = 0;  // on PIPE_ALL
  int64_t cross_core_waits = 0;
  int64_t stalls = 0;  // those that find no set, when each core in turn runs as far as it can
  int64_t converted_bytes = 0;  // of GM, that a cube core copies between row-major and NZ

  Counters& operator+=(const Counters& other);
};

struct Traffic {
  int64_t read = 0, written = 0;
};

struct Profile {
  int launches = 0, host_waits = 0;
  std::vector<Counters> cubes, vectors;  // an entry for each core of each launch
  int64_t scratch_bytes = 0;             // allocated while the profile ran
  Traffic scratch;                       // the kernels' bytes to and from that memory
  std::map<int64_t, Traffic> others;     // and to and from each other allocation, by its address

  static Counters total(const std::vector<Counters>& cores);
  // Of the allocation, still live, that holds `data`.
  Traffic traffic(const void* data) const;
};

// Counts what `work` does, and what it leaves queued.
Profile profile(const std::function<void()>& work);

}  // namespace AscendC::model
