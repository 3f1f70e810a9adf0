#include "support/mirror.h"

#include "gpu/call.h"
#include "support/device_memory.h"

namespace tilewright::test {
namespace {

// The bytes that a tensor spans, from its address.
struct Span {
  int64_t first = 0, size = 0;
};

Span span_of(const ConstTensor& tensor) {
  int64_t low = 0, high = 0, dense = 1;
  for (int axis = tensor.shape.size() - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] <= 0) return {};
    const int64_t stride = axis < tensor.strides.size() ? tensor.strides[axis] : dense;
    (stride < 0 ? low : high) += (tensor.shape[axis] - 1) * stride;
    dense *= tensor.shape[axis];
  }
  return {low * size_of(tensor.dtype), (high - low + 1) * size_of(tensor.dtype)};
}

}  // namespace

ConstTensor Mirror::operator()(const ConstTensor& host) {
  return {place(host, false), host.dtype, host.shape, host.strides, tested_device()};
}

Tensor Mirror::operator()(const Tensor& host) {
  return {place(host, true), host.dtype, host.shape, host.strides, tested_device()};
}

std::byte* Mirror::place(const ConstTensor& host, bool writable) {
  const auto [offset, size] = span_of(host);
  if (host.data == nullptr || size == 0) return nullptr;
  std::byte* first = static_cast<std::byte*>(const_cast<void*>(host.data)) + offset;
  for (Copy& copy : copies_) {
    if (first < copy.host || first + size > copy.host + copy.last_seen.size()) continue;
    copy.writable |= writable;
    return copy.device + (first - copy.host) - offset;
  }
  const size_t skew = reinterpret_cast<uintptr_t>(first) % gpu::kVectorBytes;
  const auto memory = allocate_on_device(skew + size);
  std::byte* device = memory.get() + skew;
  copy_to_device(device, first, size);
  copies_.push_back({first, device, memory, {first, first + size}, writable});
  return device - offset;
}

void Mirror::fetch() {
  wait_for_device();
  for (Copy& copy : copies_) {
    std::vector<std::byte> now(copy.last_seen.size());
    copy_to_host(now.data(), copy.device, now.size());
    if (!copy.writable) {
      EXPECT_TRUE(now == copy.last_seen) << "an input of " << now.size() << " bytes has changed";
      continue;
    }
    // Views that interleave have separate copies of each other's bytes.
    for (size_t i = 0; i < now.size(); ++i) {
      if (now[i] != copy.last_seen[i]) copy.host[i] = now[i];
    }
    copy.last_seen = std::move(now);
  }
}

}  // namespace tilewright::test
