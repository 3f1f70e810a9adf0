#include "gpu/call.h"

namespace tilewright::gpu {
namespace {

int enter_device(const Checker& check, Runtime& runtime) {
  const int index = check.device().index;
  const auto count = std::ssize(runtime.devices());
  check.that(index >= 0 && index < count, "tensors must be on one of the ", count,
             " GPUs here, got ", check.device());
  if (const Facts& facts = runtime.devices()[index]; facts.capability < 80) {
    check.fail(Error::Kind::unsupported, "the GPU must be sm_80 or later, got ", facts.name,
               " (sm_", facts.capability, ")");
  }
  return check.in_its_name([&] { return runtime.exchange_device(index); });
}

}  // namespace

Call::Call(const Checker& check, const Context& context)
    : check_(check),
      runtime_(check.in_its_name(gpu::runtime)),
      stream_(context.stream),
      previous_device_(enter_device(check, runtime_)) {}

Call::~Call() {
  for (std::byte* memory : borrowed_) runtime_.give_back(memory, stream_);
  try {
    runtime_.exchange_device(previous_device_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next use of that device reports it
  }
}

std::byte* Call::borrow(size_t bytes) {
  if (bytes == 0) return nullptr;
  return borrowed_.emplace_back(
      check_.in_its_name([&] { return runtime_.borrow(bytes, stream_); }));
}

std::byte* Call::borrow_zeros(size_t bytes) {
  std::byte* memory = borrow(bytes);
  if (bytes > 0) check_.in_its_name([&] { runtime_.fill(memory, 0, bytes, stream_); });
  return memory;
}

std::byte* Call::borrow_copy(std::span<const std::byte> bytes) {
  std::byte* memory = borrow(bytes.size());
  for (size_t first = 0; first < bytes.size(); first += Runtime::kPutBytes) {
    const auto piece = bytes.subspan(first, lesser(bytes.size() - first, Runtime::kPutBytes));
    check_.in_its_name([&] { runtime_.put(memory + first, piece, stream_); });
  }
  return memory;
}

}  // namespace tilewright::gpu
