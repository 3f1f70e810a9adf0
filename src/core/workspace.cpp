#include "core/workspace.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <new>

namespace tilewright {
namespace {

constexpr size_t kPage = size_t{4} << 10;

Workspace& workspace_of(const Context& context) {
  thread_local Workspace own;
  return context.workspace != nullptr ? *context.workspace : own;
}

}  // namespace

void Workspace::Free::operator()(std::byte* memory) const { std::free(memory); }

// Huge pages spare the TLB, and are physically contiguous: tiles sized for L2 then really fit in
// it, where scattered small pages would crowd some of its sets.
std::byte* Workspace::reserve(size_t bytes) {
  ASAN_UNPOISON_MEMORY_REGION(memory_.get(), capacity());
  if (memory_ && bytes <= capacity_) return memory_.get();
  memory_.reset();
  capacity_ = round_up(std::max<size_t>(bytes, 1), kPage);
  void* memory = nullptr;
  if (posix_memalign(&memory, capacity_ < kHugePage ? kPage : kHugePage, capacity_) != 0) {
    throw std::bad_alloc();
  }
  memory_.reset(static_cast<std::byte*>(memory));
#if defined(MADV_HUGEPAGE)
  madvise(memory_.get(), capacity_, MADV_HUGEPAGE);
#endif
  return memory_.get();
}

// Pieces are cut from a slab in order, and it is freed with the last of them. Its unused end is
// never touched, so it wastes at most a huge page. Larger pieces have few small pages on their own.
std::shared_ptr<std::byte> allocate_weights(size_t bytes) {
  constexpr size_t kSlabBytes = 32 * kHugePage, kLargestPiece = kSlabBytes / 8;
  if (bytes > kLargestPiece) {
    const auto own = std::make_shared<Workspace>();
    return {own, own->reserve(bytes)};
  }
  static std::mutex mutex;
  static std::weak_ptr<Workspace> current;
  static size_t used = 0;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<Workspace> slab = current.lock();
  if (!slab || used + bytes > kSlabBytes) {
    current = slab = std::make_shared<Workspace>();
    used = 0;
  }
  std::byte* piece = slab->reserve(kSlabBytes) + used;
  used += round_up(bytes, kCacheLine);
  return {slab, piece};
}

// Parts start on a page, which hardware prefetchers do not cross into a neighbour's lines.
Scratch::Scratch(const Context& context, size_t shared_bytes, size_t worker_bytes, int workers)
    : shared_bytes_(round_up(shared_bytes, kPage)),
      worker_bytes_(round_up(worker_bytes, kPage)),
      memory_(workspace_of(context).reserve(
          round_up(shared_bytes_ + workers * worker_bytes_, kHugePage))) {
  ASAN_POISON_MEMORY_REGION(memory_, shared_bytes_ + workers * worker_bytes_);
}

}  // namespace tilewright
