#include "core/workspace.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>

namespace tilewright {
namespace {

constexpr size_t kPage = size_t{4} << 10;
constexpr size_t kHugePage = size_t{2} << 20;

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

// Parts start on a page, which hardware prefetchers do not cross into a neighbour's lines.
Scratch::Scratch(const Context& context, size_t shared_bytes, size_t worker_bytes, int workers)
    : shared_bytes_(round_up(shared_bytes, kPage)),
      worker_bytes_(round_up(worker_bytes, kPage)),
      memory_(workspace_of(context).reserve(
          round_up(shared_bytes_ + workers * worker_bytes_, kHugePage))) {
  ASAN_POISON_MEMORY_REGION(memory_, shared_bytes_ + workers * worker_bytes_);
}

}  // namespace tilewright
