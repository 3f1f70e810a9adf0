// Carving a call's scratch memory out of one Workspace, and memory for weights.
#pragma once

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) void()
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) void()
#endif

#include "core/integer.h"
#include "tilewright/context.h"

namespace tilewright {

inline constexpr size_t kHugePage = size_t{2} << 20;

// Hands out uninitialised, cache-line-aligned arrays. Without memory it only counts, so the code
// that lays buffers out is also the code that sizes them.
class Arena {
 public:
  Arena() = default;
  explicit Arena(std::byte* memory, bool poisoned = false) : memory_(memory), poisoned_(poisoned) {}

  template <class T>
  T* take(int64_t count) {
    void* start = memory_ != nullptr ? memory_ + used_ : nullptr;
    const size_t bytes = round_up(static_cast<size_t>(count) * sizeof(T), kCacheLine);
    if (poisoned_) ASAN_UNPOISON_MEMORY_REGION(start, bytes);
    used_ += bytes + kGuardBytes;
    return static_cast<T*>(start);
  }
  size_t used() const { return used_; }

 private:
#if defined(__SANITIZE_ADDRESS__)
  static constexpr size_t kGuardBytes = 4 * kCacheLine;  // left poisoned, so that overruns show
#else
  static constexpr size_t kGuardBytes = 0;
#endif

  std::byte* memory_ = nullptr;
  size_t used_ = 0;
  bool poisoned_ = false;  // only a Scratch's is: AddressSanitizer aborts on a device's address
};

// The bytes that T(arena, args...) takes.
template <class T>
size_t bytes_for(const auto&... args) {
  Arena arena;
  [[maybe_unused]] const T layout(arena, args...);
  return arena.used();
}

// Uninitialised memory for weights, aligned to a cache line. Small pieces share huge pages.
std::shared_ptr<std::byte> allocate_weights(size_t bytes);

// One call's memory: a part that all workers share, then a part for each.
class Scratch {
 public:
  Scratch(const Context& context, size_t shared_bytes, size_t worker_bytes, int workers);

  Arena shared() const { return Arena(memory_, true); }
  Arena of_worker(int worker) const {
    return Arena(memory_ + shared_bytes_ + worker * worker_bytes_, true);
  }

 private:
  size_t shared_bytes_;
  size_t worker_bytes_;
  std::byte* memory_;
};

}  // namespace tilewright
