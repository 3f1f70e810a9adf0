#include "ascend/call.h"

#include <utility>

#include "core/side_library.h"

namespace tilewright::ascend {

void* find_entry(const char* name) {
  static SideLibrary library{"Ascend", TILEWRIGHT_ASCEND_SONAME, "TILEWRIGHT_ASCEND",
                             "TILEWRIGHT_ASCEND_LIBRARY"};
  return library.find(name);
}

Runtime& runtime() { return *TILEWRIGHT_FROM_ASCEND(tilewright_ascend_runtime)(); }

Call::Call(const Checker& check, const Context& context)
    : check_(check),
      runtime_(check.in_its_name(runtime)),
      facts_(check.in_its_name([&] { return runtime_.current_device(); })),
      stream_(context.stream) {
  check.that(check.device().index == facts_.index, "tensors must be on the current device, ",
             Device{Device::Kind::ascend, facts_.index}, ", got ", check.device());
}

Call::~Call() {
  try {
    if (!scratch_.empty()) finish();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): another error is already on its way
  }
}

void Call::wait() {
  check_.in_its_name([&] { runtime_.synchronize(stream_); });
}

void Call::finish() {
  const auto in_use = std::exchange(scratch_, {});
  wait();
}

Array Call::download(const Array& array) {
  const int size = size_of(array.dtype);
  int64_t low = 0, high = size;
  for (int axis = 0; axis < array.shape.size(); ++axis) {
    if (array.shape[axis] == 0) return array;
    (array.strides[axis] < 0 ? low : high) += (array.shape[axis] - 1) * array.byte_stride(axis);
  }
  std::vector<std::byte>& copy = downloads_.emplace_back(high - low);
  wait();
  check_.in_its_name([&] { runtime_.download(copy, array.data + low); });
  return {copy.data() - low, array.dtype, array.shape, array.strides};
}

std::byte* Call::take(size_t bytes) {
  if (bytes == 0) return nullptr;
  return scratch_.emplace_back(check_.in_its_name([&] { return runtime_.allocate(bytes); })).get();
}

void Call::upload(void* to, std::span<const std::byte> from) {
  if (!from.empty()) check_.in_its_name([&] { runtime_.upload(to, from); });
}

void Call::zero(void* to, size_t bytes) {
  if (bytes > 0) check_.in_its_name([&] { runtime_.zero(to, bytes, stream_); });
}

}  // namespace tilewright::ascend
