// Device memory, at addresses where the host has nothing.
//
// An address is bit 55, a slot of 17 bits and an offset of 38, with the allocation's first byte in
// the middle of the offsets. So using one directly faults, and a stray one still names its owner.
#pragma once

#include <memory>
#include <string>

#include "support/emulator/device.h"

namespace tilewright::emulator {

inline constexpr int kOffsetBits = 38, kSlotBits = 17;
inline constexpr int kSharedSlot = 0;  // the running block's shared memory

// All ones are NaN in every floating type, and -1 in the others.
inline constexpr int kPoison = 0xFF;

struct Address {
  explicit Address(const void* pointer) : bits(reinterpret_cast<uintptr_t>(pointer)) {}

  static std::byte* first_of(int slot) {
    const uintptr_t first = (uintptr_t{1} << kSlotBits | slot) << kOffsetBits | kMiddle;
    return reinterpret_cast<std::byte*>(first);  // NOLINT(performance-no-int-to-ptr)
  }

  bool on_device() const { return bits >> (kSlotBits + kOffsetBits) == 1; }
  bool is_shared() const { return on_device() && slot() == kSharedSlot; }
  int slot() const { return (bits >> kOffsetBits) % (1 << kSlotBits); }
  int64_t offset() const { return static_cast<int64_t>(bits % (2 * kMiddle)) - kMiddle; }

  static constexpr int64_t kMiddle = int64_t{1} << (kOffsetBits - 1);
  uintptr_t bits;
};

// Global memory. The host keeps its bytes only from the first touch on.
class Allocation {
 public:
  Allocation(int device, size_t bytes);
  ~Allocation();
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  std::byte* address() const { return Address::first_of(slot_); }
  int device() const { return device_; }
  size_t size() const { return size_; }

  // It may be used between these two, which a stream calls in its own order. Its bytes are lost.
  void open() { open_ = true; }
  void close();

  // Where the host keeps a range of a device's memory, or null if it is not all open for use.
  static std::byte* find(Address address, size_t bytes);
  // Why `find` gave null.
  static std::string why_not(Address address);
  static int device_of(Address address);

 private:
  int slot_, device_;
  size_t size_;
  bool open_ = false;
  std::unique_ptr<std::byte[]> bytes_;
};

// Host memory that kernels and queued copies may use.
std::byte* allocate_pinned(size_t bytes);
void free_pinned(std::byte* memory);
bool is_pinned(const void* memory, size_t bytes);

}  // namespace tilewright::emulator
