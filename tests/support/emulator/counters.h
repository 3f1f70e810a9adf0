// Gathers the lanes' accesses into their warps' requests, and charges each request to its line.
#pragma once

#include <array>
#include <unordered_set>
#include <vector>

#include "support/emulator/emulator.h"
#include "support/emulator/shared_memory.h"

namespace tilewright::emulator {

enum class Access { global_read, global_write, shared_read, shared_write };

// The addresses of the lanes that take part. The others' are 0.
using Request = std::array<uintptr_t, kWarp>;

class Counters {
 public:
  // One access of the running thread.
  void note(Access access, Address address, int bytes, Site site);
  // Charges what the warp has noted: its lanes have met, or have all returned.
  void settle(int warp);
  void charge(Access access, const Request& request, int bytes, Site site);
  Counts& at(Site site) { return sites_[{site.file, site.line}]; }
  void begin_block();

  void add_to(Profile& profile) const;

 private:
  struct Instruction {
    Site site;
    Access access;
    int bytes;
    std::array<size_t, kWarp> executions = {};  // by lane
    std::vector<Request> requests = {};
  };

  std::array<std::vector<Instruction>, kMostThreads / kWarp> noted_;
  std::unordered_set<uintptr_t> fetched_;
  std::map<std::pair<const char*, int>, Counts> sites_;
};

}  // namespace tilewright::emulator
