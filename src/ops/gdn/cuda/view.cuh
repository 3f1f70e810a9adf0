// An Array as a kernel's argument: any strides, and no data if it was not given.
#pragma once

#include <algorithm>

#include "gpu/kernel.cuh"

namespace tilewright::gdn {

using namespace gpu;  // NOLINT(google-build-using-namespace): kernels are written in its words

template <class Byte, int Rank>
struct View {
  View() = default;
  View(const BasicArray<Byte>& array) : data(array.data), dtype(array.dtype) {
    std::ranges::copy(array.strides, strides);
  }
  View(const std::optional<BasicArray<Byte>>& array) : View(array ? View(*array) : View()) {}

  TILEWRIGHT_DEVICE explicit operator bool() const { return data != nullptr; }

  // Indices that are left out are 0.
  TILEWRIGHT_DEVICE int64_t offset(auto... index) const {
    int axis = 0;
    int64_t sum = 0;
    ((sum += index * strides[axis++]), ...);
    return sum;
  }
  template <class T>
  TILEWRIGHT_DEVICE auto* at(auto... index) const {
    using Element = std::conditional_t<std::is_const_v<Byte>, const T, T>;
    return reinterpret_cast<Element*>(data) + offset(index...);
  }

  Byte* data = nullptr;
  DType dtype = DType::f32;
  int64_t strides[Rank] = {};
};

template <int Rank>
using Input = View<const std::byte, Rank>;
template <int Rank>
using Output = View<std::byte, Rank>;

// Whether the elements along `axis` are adjacent, and every such run starts on a multiple of
// `bytes`.
template <class Byte>
bool has_vectors(const BasicArray<Byte>& array, int axis, int bytes = kVectorBytes) {
  auto bits = reinterpret_cast<uintptr_t>(array.data);
  for (int other = 0; other < array.shape.size(); ++other) {
    if (other != axis && array.shape[other] > 1) bits |= array.byte_stride(other);
  }
  return array.strides[axis] == 1 && bits % bytes == 0;
}

template <class Byte>
bool has_vectors(const std::optional<BasicArray<Byte>>& array, int axis, int bytes = kVectorBytes) {
  return !array || has_vectors(*array, axis, bytes);
}

}  // namespace tilewright::gdn
