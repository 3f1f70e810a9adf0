// A block's shared memory, which finds races whatever the order in which threads happen to run.
//
// A clock ticks at every barrier, and each byte remembers who last wrote, read and atomically
// updated it, and when. An earlier access is ordered before the present one if the same thread made
// it, if the block has met since, or if one warp made both and has met since.
#pragma once

#include <array>
#include <vector>

#include "support/emulator/allocation.h"

namespace tilewright::emulator {

inline constexpr int kMostThreads = 1024;

class SharedMemory {
 public:
  // For a new block.
  void reset(int bytes);

  void block_has_met() { block_met_ = ++clock_; }
  void warp_has_met(int warp) { warp_met_[warp] = ++clock_; }

  // For the running thread. An access has at most 16 bytes, and is aligned to its size.
  const std::byte* read(Address address, int bytes, Site site);
  const std::byte* read_as_warp(Address address, int bytes, Site site);
  void write(Address address, const void* from, int bytes, Site site);
  std::byte* update(Address address, int bytes, Site site);
  // Between these two the bytes are poisoned, and any access to them is a fault.
  void begin_copy(Address address, int bytes, Site site);
  void end_copy(Address address, const void* from, int bytes);

 private:
  static constexpr int kChunk = 16;

  // Who is a thread, several lanes of one warp, several warps, or a copy in flight.
  static constexpr int kLanesOf = kMostThreads;  // plus any thread of the warp
  static constexpr int kWarps = 2 * kMostThreads, kCopy = kWarps + 1;
  struct Stamp {
    uint32_t time = 0;
    uint16_t who = 0;
    uint16_t line = 0;
  };
  struct History {
    Stamp written, read, updated;
  };

  std::byte* find(Address address, int bytes, Site site);
  template <class Visit>
  void for_histories(Address address, int bytes, Visit visit);
  const std::byte* read_by(int who, Address address, int bytes, Site site);

  bool is_ordered(Stamp earlier, int who) const;
  void join(Stamp& stamp, int who, Site site) const;
  void require_ordered(Stamp earlier, int who, const char* did, const char* does, Site site) const;
  [[noreturn, gnu::cold]] static void report_race(Stamp earlier, const char* did, const char* does,
                                                  Site site);
  void require_writable(const History& history, Site site) const;

  std::vector<std::byte> bytes_;
  // Most accesses take a whole chunk of 16 bytes, which has one history until another splits it.
  struct Chunk {
    History history;
    bool split = false;
  };
  std::vector<Chunk> chunks_;
  std::vector<History> of_bytes_;
  uint32_t clock_ = 0, block_met_ = 0;
  std::array<uint32_t, kMostThreads / kWarp> warp_met_{};
};

}  // namespace tilewright::emulator
