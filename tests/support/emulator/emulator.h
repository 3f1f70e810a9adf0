// What tests may ask of the emulator beyond gpu::Runtime: its faults, its machine and its counters.
// docs/cuda.md says what it checks, and what it cannot.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tilewright::emulator {

// A mistake in a kernel or in the code that queues it. It is no Error, so that a test of a refusal
// cannot take it for one. As on a GPU, a kernel's fault comes out of the next wait for its stream.
struct Fault : std::logic_error {
  using std::logic_error::logic_error;
};

// Whether TILEWRIGHT_EMULATOR_ORDER is "reversed".
bool reversed_by_default();

// An A100, but with so few multiprocessors that small cases give a persistent block several tasks.
struct Model {
  int devices = 2;
  int capability = 80;
  int multiprocessors = 4;
  int shared_bytes = 163 << 10;
  size_t memory_bytes = size_t{80} << 30;  // of each device; only what is touched costs the host
  bool reversed = reversed_by_default();   // the last block and the last thread run first
  bool computes = true;  // otherwise it only allocates: no kernel runs, and the host reads zeros
};

// The emulator is this model for as long as the object lives.
class Machine {
 public:
  explicit Machine(const Model& model);
  ~Machine();
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;

 private:
  Model previous_;
};

// On the current device, with what its pool keeps.
size_t memory_in_use();

inline constexpr int kSectorBytes = 32;

// A request is one load or store of a warp. Lanes do not run in step here, so it is taken to be the
// n-th access of each lane at one line since the warp last met, at a barrier or a warp instruction.
struct Counts {
  int64_t sectors_read = 0;     // of global memory, distinct within each request
  int64_t sectors_written = 0;  // atomics too
  int64_t sectors_fetched = 0;  // read for the first time in a block: what a perfect L1 misses
  int64_t wavefronts = 0;       // passes over the banks of shared memory
  int64_t bank_conflicts = 0;   // those beyond the fewest that the requests' widths allow
  int64_t mmas = 0;             // once for each warp
  int64_t barriers = 0;         // once for each block

  int64_t global_bytes() const { return kSectorBytes * (sectors_read + sectors_written); }
  Counts& operator+=(const Counts& other);
};

struct Profile {
  std::map<std::pair<std::string, int>, Counts> sites;  // by path and line
  int launches = 0;
  int allocations = 0;  // calls that took memory from the driver: `allocate`, or a pool that grew
  int host_waits = 0;   // calls that may hold the host until the device has caught up

  Counts total() const;
  // Over the sites whose "path:line" contains `text`. Throws if there is none.
  Counts in(std::string_view text) const;
};

std::ostream& operator<<(std::ostream& stream, const Profile& profile);

// Counts what `work` asks of the runtime, and runs all that it has queued.
Profile profile(const std::function<void()>& work);

}  // namespace tilewright::emulator
