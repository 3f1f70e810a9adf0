// A tensor that has passed validation: its strides are explicit and its elements addressable.
#pragma once

#include <cstddef>

#include "core/dtype.h"

namespace tilewright {

template <class Byte>
struct BasicArray {
  Byte* data;
  DType dtype;
  Dims shape;
  Dims strides;

  // Indices that are left out are 0.
  template <class... Index>
  int64_t offset(Index... index) const {
    int axis = 0;
    int64_t sum = 0;
    ((sum += static_cast<int64_t>(index) * strides[axis++]), ...);
    return sum;
  }
  Byte* at(auto... index) const { return data + offset(index...) * size_of(dtype); }
  // Of a matrix.
  BasicArray rows(int64_t first, int64_t count) const {
    return {at(first), dtype, {count, shape[1]}, strides};
  }
  // Of a stack of matrices.
  BasicArray matrix(int64_t index) const {
    return {at(index), dtype, {shape[1], shape[2]}, {strides[1], strides[2]}};
  }
  int64_t byte_stride(int axis) const { return strides[axis] * size_of(dtype); }
  int64_t integer(auto... index) const { return read_integer(data, dtype, offset(index...)); }
  double real(auto... index) const { return read_real(data, dtype, offset(index...)); }
  void set(double value, auto... index) const { write_real(data, dtype, offset(index...), value); }
};

using Array = BasicArray<const std::byte>;
using MutableArray = BasicArray<std::byte>;

inline Array read_only(const MutableArray& array) {
  return {array.data, array.dtype, array.shape, array.strides};
}

bool is_empty(const Dims& shape);

}  // namespace tilewright
