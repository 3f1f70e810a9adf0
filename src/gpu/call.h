// One operator call on a GPU: its device, the caller's stream, and its scratch memory.
//
// Take all scratch before the first launch that writes an output: then a call that runs out of
// memory has changed nothing.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/check.h"
#include "gpu/library.h"
#include "tilewright/context.h"

namespace tilewright::gpu {

// The widest access, which cp.async and ldmatrix also need.
inline constexpr int kVectorBytes = 16;

// Whether every row along the last axis starts on a multiple of `bytes`.
template <class Byte>
bool is_aligned(const BasicArray<Byte>& array, int bytes = kVectorBytes) {
  auto bits = reinterpret_cast<uintptr_t>(array.data);
  for (int axis = 0; axis < array.shape.size() - 1; ++axis) {
    if (array.shape[axis] > 1) bits |= array.byte_stride(axis);
  }
  return bits % bytes == 0;
}

template <class Byte>
bool is_aligned(const std::optional<BasicArray<Byte>>& array, int bytes = kVectorBytes) {
  return !array || is_aligned(*array, bytes);
}

class Call {
 public:
  // Makes the checker's device current for as long as it lives. Errors name the checker's operator.
  Call(const Checker& check, const Context& context);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  const Checker& check() const { return check_; }
  const Facts& facts() const { return runtime_.devices()[check_.device().index]; }
  Runtime& runtime() const { return runtime_; }
  Stream stream() const { return stream_; }

  // Arrays on the device, aligned to 256 bytes, for the kernels that this call queues.
  template <class T>
  T* scratch(int64_t count) {
    return reinterpret_cast<T*>(borrow(count * sizeof(T)));
  }
  template <class T>
  T* zeros(int64_t count) {
    return reinterpret_cast<T*>(borrow_zeros(count * sizeof(T)));
  }
  // For tables, not tensors: it costs a launch for every 32 kB. `table` may be dropped at once.
  template <class T>
  const T* upload(const std::vector<T>& table) {
    static_assert(std::is_trivially_copyable_v<T>);
    return reinterpret_cast<const T*>(borrow_copy(std::as_bytes(std::span(table))));
  }

  template <class Byte>
  void require_aligned(std::string_view name, const BasicArray<Byte>& array) const {
    check_.that(is_aligned(array), name, " must have rows that start on multiples of ",
                kVectorBytes, " bytes on a GPU, got address ", static_cast<const void*>(array.data),
                " and strides ", array.strides);
  }

 private:
  std::byte* borrow(size_t bytes);
  std::byte* borrow_zeros(size_t bytes);
  std::byte* borrow_copy(std::span<const std::byte> bytes);

  Checker check_;
  Runtime& runtime_;
  Stream stream_;
  int previous_device_;
  std::vector<std::byte*> borrowed_;
};

}  // namespace tilewright::gpu
