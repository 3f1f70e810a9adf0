// The instructions by which one thread reaches memory.
#include <cstring>

#include "support/emulator/block.h"
#include "support/emulator/fault.h"

namespace tilewright::emulator {
namespace {

void require_aligned(Address address, int bytes, Site site) {
  if (const int excess = address.bits & (bytes - 1); excess != 0) {
    fail_at(site, "an access of ", bytes, " bytes is misaligned by ", excess);
  }
}

void note(Access access, Address address, int bytes, Site site) {
  if (Counters* counters = block().counters) counters->note(access, address, bytes, site);
}

// Where the host keeps bytes that are not shared: global, pinned, or the thread's own, among which
// are the kernel's arguments.
std::byte* find(const void* pointer, int bytes, Site site) {
  const Address address(pointer);
  if (!address.on_device()) {
    if (!block().thread().fibre.has_on_stack(pointer) && !is_pinned(pointer, bytes)) {
      fail_at(site, "an access of ", bytes, " bytes is at ", pointer, ", an address of the host");
    }
    return static_cast<std::byte*>(const_cast<void*>(pointer));
  }
  std::byte* memory = Allocation::find(address, bytes);
  if (memory == nullptr) {
    fail_at(site, "an access of ", bytes, " bytes is ", Allocation::why_not(address));
  }
  if (const int owner = Allocation::device_of(address); owner != block().device) {
    fail_at(site, "a kernel on device ", block().device, " reaches the memory of device ", owner);
  }
  return memory;
}

std::byte* reach(Access access, const void* pointer, int bytes, Site site) {
  if (Address(pointer).on_device()) note(access, Address(pointer), bytes, site);
  return find(pointer, bytes, site);
}

}  // namespace

std::byte* shared_memory() { return Address::first_of(kSharedSlot); }

void load(void* to, const void* from, int bytes, Site site) {
  const Address address(from);
  require_aligned(address, bytes, site);
  if (address.is_shared()) {
    note(Access::shared_read, address, bytes, site);
    std::memcpy(to, block().shared.read(address, bytes, site), bytes);
  } else {
    std::memcpy(to, reach(Access::global_read, from, bytes, site), bytes);
  }
}

void store(void* to, const void* from, int bytes, Site site) {
  const Address address(to);
  require_aligned(address, bytes, site);
  if (address.is_shared()) {
    note(Access::shared_write, address, bytes, site);
    block().shared.write(address, from, bytes, site);
  } else {
    std::memcpy(reach(Access::global_write, to, bytes, site), from, bytes);
  }
}

void* atomic_operand(void* pointer, int bytes, Site site) {
  const Address address(pointer);
  require_aligned(address, bytes, site);
  if (!address.is_shared()) return reach(Access::global_write, pointer, bytes, site);
  note(Access::shared_write, address, bytes, site);
  return block().shared.update(address, bytes, site);
}

void copy_async(void* to, const void* from, int bytes, int valid, Site site) {
  const Address target(to), source(from);
  if (!target.is_shared() || (valid > 0 && source.is_shared())) {
    fail_at(site, "copy_async must go from global to shared memory");
  }
  if (valid < 0 || valid > bytes)
    fail_at(site, "copy_async has ", valid, " valid bytes of ", bytes);
  require_aligned(target, bytes, site);
  if (valid > 0) require_aligned(source, bytes, site);
  // A lane that reads nothing still takes part in the request, so that the next one lines up.
  note(Access::global_read, valid > 0 ? source : Address(nullptr), bytes, site);
  note(Access::shared_write, target, bytes, site);
  block().shared.begin_copy(target, bytes, site);
  Thread& thread = block().thread();
  thread.copies.push_back(
      {target, valid > 0 ? find(from, valid, site) : nullptr, bytes, valid, thread.open_group});
}

void commit_copies() { ++block().thread().open_group; }

void wait_copies(int pending) {
  Thread& thread = block().thread();
  for (; !thread.copies.empty(); thread.copies.pop_front()) {
    const Copy& copy = thread.copies.front();
    if (copy.group >= thread.open_group - pending) break;
    std::array<std::byte, 16> padded{};
    if (copy.valid > 0) std::memcpy(padded.data(), copy.from, copy.valid);
    block().shared.end_copy(copy.to, padded.data(), copy.bytes);
  }
}

}  // namespace tilewright::emulator
