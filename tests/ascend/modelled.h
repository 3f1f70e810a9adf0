// For the model's own tests, whose kernels are lambdas that CANN never sees.
#pragma once

#include <gtest/gtest.h>

#include <numeric>

#include "ascend/device.h"
#include "ascend/kernel.h"
#include "support/ascend/model.h"
#include "support/throws.h"

namespace tilewright::test {

using namespace AscendC;
using ascend::order, ascend::vector_barrier;
using Floats = std::vector<float>;
using Kernel = std::function<void()>;

// Runs a whole kernel, as written.
inline void launch(int blocks, const Kernel& kernel) {
  model::enqueue({static_cast<uint32_t>(blocks), npu_context().stream}, kernel);
  wait_for_device();
}

// Each runs `body` between the first and last lines of a kernel without a TPipe.
inline void launch(model::KernelType type, int blocks, const Kernel& body) {
  launch(blocks, [&] {
    model::declare_kernel(type);
    InitSocState();
    body();
    PipeBarrier<PIPE_ALL>();
  });
}
inline void on_vectors(const Kernel& body, int blocks = 1) {
  launch(model::KERNEL_TYPE_AIV_ONLY, blocks, body);
}
inline void on_groups(const Kernel& body, int blocks = 1) {
  launch(model::KERNEL_TYPE_MIX_AIC_1_2, blocks, body);
}
inline void on_cube(const Kernel& body, int blocks = 1) {
  on_groups(
      [&] {
        if ASCEND_IS_AIC {
          body();
        }
      },
      blocks);
}

// From a byte on, up to 64 KiB, which every local memory has.
template <class T = float>
LocalTensor<T> local(int byte = 0, TPosition position = TPosition::VECCALC) {
  return LocalTensor<T>(position, byte, (64 * 1024 - byte) / sizeof(T));
}

inline Floats ramp(int count, float first = 0) {
  Floats values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

// An array in GM.
template <class T = float>
class Global {
 public:
  explicit Global(int count) : count_(count), memory_(allocate_on_device(count * sizeof(T))) {}
  explicit Global(const Floats& values) : Global(static_cast<int>(values.size())) {
    const std::vector<T> elements(values.begin(), values.end());
    copy_to_device(memory_.get(), elements.data(), count_ * sizeof(T));
  }

  const void* data() const { return memory_.get(); }
  GlobalTensor<T> operator[](int offset) const {
    return ascend::global<T>(ascend::address(data()), offset);
  }
  Floats values() const {
    std::vector<T> elements(count_);
    copy_to_host(elements.data(), data(), count_ * sizeof(T));
    return Floats(elements.begin(), elements.end());
  }

 private:
  int count_;
  std::shared_ptr<std::byte> memory_;
};

inline constexpr std::string_view kUnordered = "nothing orders this after";

inline testing::AssertionResult faults(const Kernel& call, std::string_view text) {
  return throws_with<model::Fault>(call, text);
}

}  // namespace tilewright::test
