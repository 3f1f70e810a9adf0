#include "support/emulator/shared_memory.h"

#include <algorithm>
#include <cstring>

#include "support/emulator/fault.h"

namespace tilewright::emulator {
namespace {

constexpr uint32_t kNever = UINT32_MAX;

int warp_of(int who) { return who % kMostThreads / kWarp; }

}  // namespace

void SharedMemory::reset(int bytes) {
  bytes_.resize(bytes);
  if (bytes > 0) std::memset(bytes_.data(), kPoison, bytes);
  chunks_.assign(ceil_div(bytes, kChunk), {});
  of_bytes_.resize(greater(of_bytes_.size(), chunks_.size() * kChunk));
  clock_ = block_met_ = 1;
  warp_met_ = {};
}

std::byte* SharedMemory::find(Address address, int bytes, Site site) {
  const int64_t offset = address.offset();
  if (offset < 0 || offset + bytes > std::ssize(bytes_)) {
    fail_at(site, "an access of ", bytes, " bytes is out of bounds, at offset ", offset, " of ",
            bytes_.size(), " bytes of shared memory");
  }
  return bytes_.data() + offset;
}

template <class Visit>
void SharedMemory::for_histories(Address address, int bytes, Visit visit) {
  const size_t offset = address.offset();
  Chunk& chunk = chunks_[offset / kChunk];
  const std::span parts(&of_bytes_[round_down(offset, kChunk)], kChunk);
  if (bytes == kChunk) {
    const auto is_past = [&](const History& h) {
      return std::max({h.written.time, h.read.time, h.updated.time}) < block_met_;
    };
    if (chunk.split && std::ranges::all_of(parts, is_past)) chunk = {};
    if (!chunk.split) return visit(chunk.history);
  } else if (!chunk.split) {
    std::ranges::fill(parts, chunk.history);
    chunk.split = true;
  }
  for (History& history : parts.subspan(offset % kChunk, bytes)) visit(history);
}

inline bool SharedMemory::is_ordered(Stamp earlier, int who) const {
  if (earlier.time < block_met_) return true;
  if (earlier.who >= kWarps || warp_of(earlier.who) != warp_of(who)) return false;
  return (earlier.who == who && who < kLanesOf) || earlier.time < warp_met_[warp_of(who)];
}

// Adds an access to those of its kind that a later write must follow.
inline void SharedMemory::join(Stamp& stamp, int who, Site site) const {
  if (!is_ordered(stamp, who)) {
    const bool one_warp = stamp.who < kWarps && warp_of(stamp.who) == warp_of(who);
    who = one_warp ? kLanesOf + who % kMostThreads : kWarps;
  }
  stamp = {clock_, static_cast<uint16_t>(who), static_cast<uint16_t>(site.line)};
}

inline void SharedMemory::require_ordered(Stamp earlier, int who, const char* did, const char* does,
                                          Site site) const {
  if (!is_ordered(earlier, who)) report_race(earlier, did, does, site);
}

void SharedMemory::report_race(Stamp earlier, const char* did, const char* does, Site site) {
  if (earlier.who == kCopy) {
    fail_at(site, does, " shared memory before a wait for the copy_async of line ", earlier.line);
  }
  const std::string other = earlier.who == kWarps ? "several warps"
                            : earlier.who >= kLanesOf
                                ? "lanes of warp " + std::to_string(warp_of(earlier.who))
                                : "thread " + std::to_string(earlier.who);
  fail_at(site, does, " shared memory that ", other, ' ', did, " at line ", earlier.line,
          ", with no barrier between");
}

inline void SharedMemory::require_writable(const History& history, Site site) const {
  require_ordered(history.read, position.thread, "read", "overwrites", site);
  require_ordered(history.updated, position.thread, "updated", "overwrites", site);
}

const std::byte* SharedMemory::read_by(int who, Address address, int bytes, Site site) {
  const std::byte* memory = find(address, bytes, site);
  for_histories(address, bytes, [&](History& history) {
    require_ordered(history.written, who, "wrote", "reads", site);
    require_ordered(history.updated, who, "updated", "reads", site);
    join(history.read, who, site);
  });
  return memory;
}

const std::byte* SharedMemory::read(Address address, int bytes, Site site) {
  return read_by(position.thread, address, bytes, site);
}

const std::byte* SharedMemory::read_as_warp(Address address, int bytes, Site site) {
  return read_by(kLanesOf + position.thread, address, bytes, site);
}

void SharedMemory::write(Address address, const void* from, int bytes, Site site) {
  std::byte* memory = find(address, bytes, site);
  // Threads that all store one value leave it there in any order.
  const bool changes = std::memcmp(memory, from, bytes) != 0;
  for_histories(address, bytes, [&](History& history) {
    if (changes || history.written.who == kCopy) {
      require_ordered(history.written, position.thread, "wrote", "overwrites", site);
    }
    require_writable(history, site);
    history.written = {};
    join(history.written, position.thread, site);
  });
  std::memcpy(memory, from, bytes);
}

std::byte* SharedMemory::update(Address address, int bytes, Site site) {
  std::byte* memory = find(address, bytes, site);
  for_histories(address, bytes, [&](History& history) {
    require_ordered(history.written, position.thread, "wrote", "updates", site);
    require_ordered(history.read, position.thread, "read", "updates", site);
    join(history.updated, position.thread, site);
  });
  return memory;
}

void SharedMemory::begin_copy(Address address, int bytes, Site site) {
  std::memset(find(address, bytes, site), kPoison, bytes);
  for_histories(address, bytes, [&](History& history) {
    require_ordered(history.written, position.thread, "wrote", "overwrites", site);
    require_writable(history, site);
    history.written = {kNever, kCopy, static_cast<uint16_t>(site.line)};
  });
}

void SharedMemory::end_copy(Address address, const void* from, int bytes) {
  std::memcpy(bytes_.data() + address.offset(), from, bytes);
  for_histories(address, bytes, [&](History& history) {
    history.written = {clock_, static_cast<uint16_t>(position.thread), history.written.line};
  });
}

}  // namespace tilewright::emulator
