// What host code may ask of an NPU, without CANN's headers. The Ascend library implements it on
// ACL, which is a card's, that of CANN's CPU mode, or the tests' model. Operators use ascend::Call.
//
// Members act on the calling thread's current device, and throw Error.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "ascend/entry.h"

namespace tilewright::ascend {

// All that a plan may know of a device.
struct Facts {
  int index = 0;
  int groups = 0;  // of a cube core and two vector cores
  int vector_cores = 0;
};

class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual Facts current_device() = 0;
  // Freeing it does not wait for the kernels that use it.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;

  // These two act at once, whatever is queued.
  virtual void upload(void* to, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, const void* from) = 0;

  // Calls `entry`, which queues a kernel, and throws if the kernel was not accepted.
  virtual void launch(const std::function<void()>& entry) = 0;
  virtual void zero(void* to, size_t bytes, Stream stream) = 0;
  virtual void synchronize(Stream stream) = 0;
};

TILEWRIGHT_ASCEND_ENTRY Runtime* tilewright_ascend_runtime();

}  // namespace tilewright::ascend
