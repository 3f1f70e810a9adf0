#pragma once

#include "gpu/runtime.h"

namespace tilewright::gpu {

// Runtime::put, for both runtimes.
void launch_put(std::byte* to, std::span<const std::byte> bytes, Stream stream);

}  // namespace tilewright::gpu
