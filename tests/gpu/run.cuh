// Small kernels for the tests of the instructions and the tiles.
#pragma once

#include "gpu/kernel.cuh"
#include "support/mirror.h"

namespace tilewright::test {

template <class T>
const T* mirrored(Mirror& on_gpu, const std::vector<T>& values) {
  const auto* bytes = reinterpret_cast<const std::int8_t*>(values.data());
  return static_cast<const T*>(
      on_gpu(view(bytes, {std::ssize(std::as_bytes(std::span(values)))})).data);
}

template <class T>
T* mirrored(Mirror& on_gpu, std::vector<T>& values) {
  auto* bytes = reinterpret_cast<std::int8_t*>(values.data());
  return static_cast<T*>(on_gpu(view(bytes, {std::ssize(std::as_bytes(std::span(values)))})).data);
}

// Runs a kernel to its end on copies of the vectors, and gives them what it has written.
template <class... Parameters>
void run(void (*kernel)(Parameters...), const gpu::Grid& grid, auto&... vectors) {
  Mirror on_gpu;
  gpu::launch(kernel, grid, gpu_context().stream, mirrored(on_gpu, vectors)...);
  on_gpu.fetch();
}

}  // namespace tilewright::test
