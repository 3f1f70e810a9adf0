#include "support/device_memory.h"
#include "support/mirror.h"

namespace tilewright::test {

Context gpu_context() {
  // Never destroyed: CUDA may have shut down by then.
  static const auto* const stream = new std::shared_ptr(gpu::runtime().create_stream());
  return {.stream = stream->get()};
}

Device tested_device() { return {Device::Kind::cuda, 0}; }

std::shared_ptr<std::byte> allocate_on_device(size_t bytes) {
  return gpu::runtime().allocate(bytes);
}

void wait_for_device() { gpu::runtime().synchronize(gpu_context().stream); }

void copy_to_device(void* to, const void* from, size_t bytes) {
  gpu::runtime().copy(to, from, bytes, gpu_context().stream);
  wait_for_device();
}

// CUDA tells the direction from the addresses.
void copy_to_host(void* to, const void* from, size_t bytes) { copy_to_device(to, from, bytes); }

}  // namespace tilewright::test
