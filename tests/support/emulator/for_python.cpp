// The emulator's memory and streams as plain functions, for tests/python/support/emulated_torch.py.
#include <map>
#include <optional>

#include "gpu/runtime.h"
#include "support/emulator/emulator.h"

namespace tilewright::emulator {
namespace {

std::map<void*, std::shared_ptr<void>>& owned() {
  static auto* const all = new std::map<void*, std::shared_ptr<void>>;
  return *all;
}

void* make_on(int device, const auto& make) {
  gpu::Runtime& runtime = *gpu::tilewright_cuda_runtime();
  const int previous = runtime.exchange_device(device);
  const std::shared_ptr<void> made = make(runtime);
  runtime.exchange_device(previous);
  return (owned()[made.get()] = made).get();
}

}  // namespace

TILEWRIGHT_CUDA_ENTRY void* emulator_new_stream(int device) {
  return make_on(device, [](gpu::Runtime& runtime) { return runtime.create_stream(); });
}

TILEWRIGHT_CUDA_ENTRY void* emulator_allocate(int device, size_t bytes) {
  return make_on(device, [=](gpu::Runtime& runtime) { return runtime.allocate(bytes); });
}

TILEWRIGHT_CUDA_ENTRY void emulator_free(void* memory) { owned().erase(memory); }

// After the work of that stream alone. A kernel's fault ends the process, with its message.
TILEWRIGHT_CUDA_ENTRY void emulator_copy(void* to, const void* from, size_t bytes, void* stream) {
  gpu::tilewright_cuda_runtime()->copy(to, from, bytes, stream);
  gpu::tilewright_cuda_runtime()->synchronize(stream);
}

// Leaves device 0 only `spare` bytes more. A negative number lifts the limit.
TILEWRIGHT_CUDA_ENTRY void emulator_limit_memory(int64_t spare) {
  static std::optional<Machine> machine;
  machine.reset();
  gpu::tilewright_cuda_runtime()->trim_pool();
  if (spare >= 0) machine.emplace(Model{.memory_bytes = memory_in_use() + spare});
}

}  // namespace tilewright::emulator
