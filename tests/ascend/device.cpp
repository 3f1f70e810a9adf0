// All of the tests' own use of ACL. CANN's CPU mode has no events, and cannot name its chip.
#include "ascend/device.h"

#include <acl/acl.h>

#include <cmath>
#include <stdexcept>

#include "ascend/call.h"

namespace tilewright::test {
namespace {

void require(aclError status, const std::string& action) {
  if (status == ACL_SUCCESS) return;
  throw std::runtime_error("ACL cannot " + action + ": error " + std::to_string(status));
}

}  // namespace

std::string open_npu() {
  require(aclInit(nullptr), "start");
  require(aclrtSetDevice(0), "open device 0");
#ifdef TILEWRIGHT_ASCEND_CPU_MODE
  return "CANN's CPU mode";
#else
  const char* name = aclrtGetSocName();
  return name != nullptr ? name : "Ascend";
#endif
}

bool is_card() {
#if defined(TILEWRIGHT_ASCEND_CPU_MODE) || defined(TILEWRIGHT_ASCEND_MODEL)
  return false;
#else
  return true;
#endif
}

Context npu_context() {
  static const Context context = [] {
    Context made;
    require(aclrtCreateStream(&made.stream), "create a stream");
    return made;
  }();
  return context;
}

Device tested_device() { return {Device::Kind::ascend, 0}; }
std::shared_ptr<std::byte> allocate_on_device(size_t bytes) {
  return ascend::runtime().allocate(bytes);
}
void wait_for_device() { ascend::runtime().synchronize(npu_context().stream); }

void copy_to_device(void* to, const void* from, size_t bytes) {
  ascend::runtime().upload(to, {static_cast<const std::byte*>(from), bytes});
}

void copy_to_host(void* to, const void* from, size_t bytes) {
  ascend::runtime().download({static_cast<std::byte*>(to), bytes}, from);
}

double device_seconds(const std::function<void()>& queue) {
  float milliseconds = NAN;
#ifdef TILEWRIGHT_ASCEND_CPU_MODE
  queue();
#else
  // A short kernel takes less time than its launch does. So the device is first given a gibibyte
  // to clear, a millisecond's work or more, in which the host gets ahead.
  const size_t delay_bytes = is_card() ? size_t{1} << 30 : 1;
  const auto delay = allocate_on_device(delay_bytes);
  aclrtStream stream = npu_context().stream;
  aclrtEvent start = nullptr, end = nullptr;
  for (aclrtEvent* event : {&start, &end}) require(aclrtCreateEvent(event), "create an event");
  ascend::runtime().zero(delay.get(), delay_bytes, stream);
  require(aclrtRecordEvent(start, stream), "record an event");
  queue();
  require(aclrtRecordEvent(end, stream), "record an event");
  wait_for_device();
  require(aclrtEventElapsedTime(&milliseconds, start, end), "time two events");
  for (aclrtEvent event : {start, end}) require(aclrtDestroyEvent(event), "destroy an event");
#endif
  return milliseconds / 1e3;
}

}  // namespace tilewright::test
