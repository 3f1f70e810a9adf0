// For the emulator's own tests, whose kernels are lambdas that nvcc never sees.
#pragma once

#include "gpu/kernel.cuh"
#include "support/emulator/emulator.h"
#include "support/mirror.h"
#include "support/throws.h"

namespace tilewright::test {

inline void emulate(const gpu::Grid& grid, const std::function<void()>& thread) {
  emulator::enqueue(thread, grid, gpu_context().stream);
  gpu::runtime().synchronize(gpu_context().stream);
}

template <class T>
std::shared_ptr<T> on_device(size_t count) {
  return std::reinterpret_pointer_cast<T>(gpu::runtime().allocate(count * sizeof(T)));
}

inline testing::AssertionResult faults(const std::function<void()>& call, std::string_view text) {
  return throws_with<emulator::Fault>(call, text);
}

}  // namespace tilewright::test
