// Giving a GPU or an NPU, real or not, the tensors that a test has made on the host.
#pragma once

#include <list>
#include <optional>

#include "gpu/library.h"
#include "support/buffer.h"
#include "tilewright/context.h"

namespace tilewright::test {

// It has a stream of the tests' own on device 0, so work that is queued on another goes unfinished.
Context gpu_context();

// A copy on the device keeps the strides and the address modulo 16, and ends where the tensor does.
// A tensor that lies within an earlier one lies within its copy, so calls can work in place.
class Mirror {
 public:
  ConstTensor operator()(const ConstTensor& host);
  Tensor operator()(const Tensor& host);
  template <class T>
  std::optional<T> operator()(const std::optional<T>& host) {
    return host ? std::optional((*this)(*host)) : std::nullopt;
  }

  // Waits for the tests' stream, and gives each Tensor the bytes that have changed on the device.
  // The test fails if those of a ConstTensor have.
  void fetch();

 private:
  struct Copy {
    std::byte* host;
    std::byte* device;
    std::shared_ptr<std::byte> memory;
    std::vector<std::byte> last_seen;
    bool writable;
  };

  std::byte* place(const ConstTensor& host, bool writable);

  std::list<Copy> copies_;
};

}  // namespace tilewright::test
