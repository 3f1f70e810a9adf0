#include "support/emulator/allocation.h"

#include <cstring>
#include <map>

#include "support/emulator/fault.h"

namespace tilewright::emulator {
namespace {

constexpr int kSlots = 1 << kSlotBits;
constexpr std::align_val_t kPinnedAlignment{256};

Allocation* slots[kSlots];

// In turn, so that a stale address stays invalid for as long as can be.
int free_slot() {
  static int last = kSharedSlot;
  for (int tries = 0; tries < kSlots; ++tries) {
    last = (last + 1) % kSlots;
    if (last != kSharedSlot && slots[last] == nullptr) return last;
  }
  fail("more than ", kSlots - 1, " allocations are alive");
}

// Sizes by address. Never destroyed, like the runtime that uses it.
std::map<uintptr_t, size_t>& pinned() {
  static auto* const sizes = new std::map<uintptr_t, size_t>;
  return *sizes;
}

}  // namespace

Allocation::Allocation(int device, size_t bytes)
    : slot_(free_slot()), device_(device), size_(bytes) {
  if (bytes > Address::kMiddle) fail("an allocation of ", bytes, " bytes has no room in a slot");
  slots[slot_] = this;
}

Allocation::~Allocation() { slots[slot_] = nullptr; }

void Allocation::close() {
  open_ = false;
  bytes_.reset();
}

std::byte* Allocation::find(Address address, size_t bytes) {
  Allocation* owner = slots[address.slot()];
  const int64_t offset = address.offset();
  if (owner == nullptr || !owner->open_ || offset < 0 || offset + bytes > owner->size_) {
    return nullptr;
  }
  if (!owner->bytes_) {
    owner->bytes_ = std::make_unique_for_overwrite<std::byte[]>(owner->size_);
    std::memset(owner->bytes_.get(), kPoison, owner->size_);
  }
  return owner->bytes_.get() + offset;
}

std::string Allocation::why_not(Address address) {
  const Allocation* owner = slots[address.slot()];
  if (owner == nullptr) return "in memory that has been freed";
  if (!owner->open_) return "in scratch memory that its stream has not reached, or has given back";
  return "out of bounds, at offset " + std::to_string(address.offset()) + " of " +
         std::to_string(owner->size_) + " bytes of global memory";
}

int Allocation::device_of(Address address) { return slots[address.slot()]->device_; }

std::byte* allocate_pinned(size_t bytes) {
  auto* memory = static_cast<std::byte*>(operator new(bytes, kPinnedAlignment));
  std::memset(memory, kPoison, bytes);
  pinned()[Address(memory).bits] = bytes;
  return memory;
}

void free_pinned(std::byte* memory) {
  pinned().erase(Address(memory).bits);
  operator delete(memory, kPinnedAlignment);
}

bool is_pinned(const void* memory, size_t bytes) {
  const uintptr_t first = Address(memory).bits;
  const auto after = pinned().upper_bound(first);
  if (after == pinned().begin()) return false;
  const auto& [start, size] = *std::prev(after);
  return first + bytes <= start + size;
}

}  // namespace tilewright::emulator
