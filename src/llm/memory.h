// Memory on the device where a model runs.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/check.h"

namespace tilewright::llm {

// For a gpu::Call on that device. It refuses all but the CPU and GPUs.
Checker checker_on(Device device);

inline bool is_gpu(Device device) { return checker_on(device).on_cuda(); }

// For caches and scratch rows. As it is, the host's. On a GPU, its calls are in order with a step's
// work, and it must outlive what it gives.
class Memory {
 public:
  virtual ~Memory() = default;

  virtual std::shared_ptr<std::byte> allocate(size_t bytes);
  // Zeros if `from` is null.
  virtual void copy(std::byte* to, const std::byte* from, size_t bytes);

  static Memory& of_host();
};

// For weights: a copy on a GPU, which is complete on return.
std::shared_ptr<const std::byte> upload(Device device, std::span<const std::byte> bytes);

// A few floats that the host keeps, and its GPU too if `device` is one.
class Constants {
 public:
  Constants(std::vector<float> values, Device device);

  // Throws Error if they are not there.
  const float* on(Device device) const;

 private:
  std::vector<float> values_;
  Device device_;
  std::shared_ptr<const std::byte> uploaded_;
};

// Refuses a part that was made for another device than the step's.
void require_device(std::string_view part, Device made_for, Device running_on);

}  // namespace tilewright::llm
