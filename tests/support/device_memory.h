// The device that a test program is linked for, as a Mirror needs it: gpu_memory.cpp has a GPU's,
// and ascend/device.cpp an NPU's.
#pragma once

#include <memory>

#include "tilewright/tensor.h"

namespace tilewright::test {

Device tested_device();
std::shared_ptr<std::byte> allocate_on_device(size_t bytes);
// Waits for the tests' stream.
void wait_for_device();
// Each is complete on return.
void copy_to_device(void* to, const void* from, size_t bytes);
void copy_to_host(void* to, const void* from, size_t bytes);

}  // namespace tilewright::test
