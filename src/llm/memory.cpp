#include "llm/memory.h"

#include <cstring>

#include "gpu/call.h"

namespace tilewright::llm {

Checker checker_on(Device device) { return Checker("model").beside("it", {.device = device}); }

std::shared_ptr<std::byte> Memory::allocate(size_t bytes) {
  const auto own = std::make_shared<Workspace>();
  return {own, own->reserve(bytes)};
}

void Memory::copy(std::byte* to, const std::byte* from, size_t bytes) {
  from != nullptr ? std::memcpy(to, from, bytes) : std::memset(to, 0, bytes);
}

Memory& Memory::of_host() {
  static Memory memory;
  return memory;
}

std::shared_ptr<const std::byte> upload(Device device, std::span<const std::byte> bytes) {
  const gpu::Call call(checker_on(device), {});
  const std::shared_ptr<std::byte> copy = call.runtime().allocate(bytes.size());
  call.runtime().copy(copy.get(), bytes.data(), bytes.size(), call.stream());
  call.runtime().synchronize(call.stream());
  return copy;
}

Constants::Constants(std::vector<float> values, Device device)
    : values_(std::move(values)), device_(device) {
  if (is_gpu(device)) uploaded_ = upload(device, std::as_bytes(std::span(values_)));
}

const float* Constants::on(Device device) const {
  if (!is_gpu(device)) return values_.data();
  require_device("a block", device_, device);
  return reinterpret_cast<const float*>(uploaded_.get());
}

void require_device(std::string_view part, Device made_for, Device running_on) {
  Checker("model").that(made_for.kind == running_on.kind && made_for.index == running_on.index,
                        part, " must be made for ", running_on, ", got one for ", made_for);
}

}  // namespace tilewright::llm
