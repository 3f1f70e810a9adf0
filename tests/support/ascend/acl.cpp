// The host's side of the model: global memory, streams and profiles.
#include "acl/acl.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <list>
#include <memory>
#include <utility>

#include "ascend/launch.h"
#include "support/ascend/chip.h"

namespace AscendC::model {
namespace {

// ACL promises this much. It also pads each allocation, which the model does not.
constexpr std::align_val_t kAlignment{64};
// GM's addresses lie this far above its bytes, where a host maps nothing. So host code that follows
// one crashes, as it would with a card.
constexpr int64_t kGmOffset = int64_t{1} << 52;

using Queue = std::vector<std::function<void()>>;

std::map<int64_t, Storage> allocations;
std::list<Queue> streams(1);  // the default one is first
Profile* running_profile = nullptr;
aclError last_error = ACL_SUCCESS;

Queue& queue_of(aclrtStream stream) {
  return stream != nullptr ? *static_cast<Queue*>(stream) : streams.front();
}

void drain(Queue& queue) {
  for (const auto& work : std::exchange(queue, {})) work();
}

int64_t address_of(const void* data) { return reinterpret_cast<int64_t>(data); }

std::byte* host_access(const void* data, size_t bytes, bool writes) {
  Storage* storage = find_allocation(address_of(data));
  if (storage == nullptr) fail("the host names an address that is in no allocation of GM");
  const int64_t begin = address_of(data) - storage->address;
  if (begin + bytes > storage->bytes.size()) fail("the host overflows an allocation of GM");
  if (writes) storage->shadow.written_by_host(begin, begin + bytes);
  return storage->bytes.data() + begin;
}

}  // namespace

Storage* find_allocation(int64_t address) {
  const auto next = allocations.upper_bound(address);
  if (next == allocations.begin()) return nullptr;
  auto& [start, storage] = *std::prev(next);
  return address < start + std::ssize(storage.bytes) ? &storage : nullptr;
}

void enqueue(tilewright::ascend::Launch launch, std::function<void()> kernel) {
  const auto is_named = [&](const Queue& queue) { return &queue == launch.stream; };
  if (launch.stream != nullptr && std::ranges::none_of(streams, is_named)) {
    last_error = ACL_ERROR_INVALID_PARAM;
    return;
  }
  queue_of(launch.stream).emplace_back([launch, body = std::move(kernel)] {
    run_kernel(launch.blocks, body);
  });
}

Profile* current_profile() { return running_profile; }

Profile profile(const std::function<void()>& work) {
  std::ranges::for_each(streams, drain);
  Profile counted;
  const auto stop = [](Profile* /*counted*/) {
    running_profile = nullptr;
    for (auto& [address, storage] : allocations) storage.traffic = nullptr;
  };
  {
    const std::unique_ptr<Profile, decltype(stop)> running(running_profile = &counted, stop);
    for (auto& [address, storage] : allocations) storage.traffic = &counted.others[address];
    work();
    std::ranges::for_each(streams, drain);
  }
  return counted;
}

Counters& Counters::operator+=(const Counters& other) {
  std::ranges::transform(calls, other.calls, calls.begin(), std::plus());
  std::ranges::transform(bytes, other.bytes, bytes.begin(), std::plus());
  multiply_adds += other.multiply_adds;
  events += other.events;
  scalar_waits += other.scalar_waits;
  barriers += other.barriers;
  full_barriers += other.full_barriers;
  cross_core_waits += other.cross_core_waits;
  stalls += other.stalls;
  converted_bytes += other.converted_bytes;
  return *this;
}

Counters Profile::total(const std::vector<Counters>& cores) {
  Counters sum;
  for (const Counters& core : cores) sum += core;
  return sum;
}

Traffic Profile::traffic(const void* data) const {
  const Storage* storage = find_allocation(address_of(data));
  if (storage == nullptr) fail("the address is in no allocation of GM");
  return others.at(storage->address);
}

}  // namespace AscendC::model

using namespace AscendC::model;

aclError aclrtGetLastError(aclrtLastErrLevel /*level*/) {
  return std::exchange(last_error, ACL_SUCCESS);
}

aclError aclInit(const char* /*config_path*/) { return ACL_SUCCESS; }
const char* aclrtGetSocName() { return "Ascend 910B4 model"; }
aclError aclrtSetDevice(int32_t device) {
  return device == 0 ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}

aclError aclrtGetDevice(int32_t* device) {
  *device = 0;
  return ACL_SUCCESS;
}

aclError aclrtGetDeviceInfo(uint32_t device, aclrtDevAttr attribute, int64_t* value) {
  *value = Groups::count() * (attribute == ACL_DEV_ATTR_VECTOR_CORE_NUM ? 2 : 1);
  return device == 0 ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}

aclError aclrtMalloc(void** memory, size_t bytes, aclrtMemMallocPolicy /*policy*/) {
  constexpr size_t kMemoryBytes = size_t{32} << 30;  // a 910B4's
  if (bytes == 0 || bytes > kMemoryBytes) return ACL_ERROR_INVALID_PARAM;
  auto* held = static_cast<std::byte*>(operator new(bytes, kAlignment));
  const int64_t address = address_of(held) + kGmOffset;
  *memory = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  Storage& storage = allocations[address];
  storage.bytes = {held, bytes};
  storage.address = address;
  fill(storage.bytes);
  if (running_profile != nullptr) {
    running_profile->scratch_bytes += bytes;
    storage.traffic = &running_profile->scratch;
  }
  return ACL_SUCCESS;
}

aclError aclrtFree(void* memory) {
  const auto freed = allocations.extract(address_of(memory));
  if (freed.empty()) return ACL_ERROR_INVALID_PARAM;
  operator delete(freed.mapped().bytes.data(), kAlignment);
  return ACL_SUCCESS;
}

aclError aclrtMemcpy(void* to, size_t capacity, const void* from, size_t bytes,
                     aclrtMemcpyKind kind) {
  if (bytes > capacity) return ACL_ERROR_INVALID_PARAM;
  const bool uploads = kind == ACL_MEMCPY_HOST_TO_DEVICE;
  std::byte* in_gm = host_access(uploads ? to : from, bytes, uploads);
  std::memcpy(uploads ? in_gm : to, uploads ? from : in_gm, bytes);
  return ACL_SUCCESS;
}

aclError aclrtMemsetAsync(void* to, size_t capacity, int32_t value, size_t bytes,
                          aclrtStream stream) {
  if (bytes > capacity) return ACL_ERROR_INVALID_PARAM;
  queue_of(stream).emplace_back([=] { std::memset(host_access(to, bytes, true), value, bytes); });
  return ACL_SUCCESS;
}

aclError aclrtCreateStream(aclrtStream* stream) {
  *stream = &streams.emplace_back();
  return ACL_SUCCESS;
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  if (running_profile != nullptr) ++running_profile->host_waits;
  drain(queue_of(stream));
  return ACL_SUCCESS;
}

aclError aclrtCreateEvent(aclrtEvent* event) {
  *event = nullptr;
  return ACL_SUCCESS;
}
aclError aclrtDestroyEvent(aclrtEvent /*event*/) { return ACL_SUCCESS; }
aclError aclrtRecordEvent(aclrtEvent /*event*/, aclrtStream /*stream*/) { return ACL_SUCCESS; }

aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent /*start*/, aclrtEvent /*end*/) {
  *milliseconds = NAN;
  return ACL_SUCCESS;
}
