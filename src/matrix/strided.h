// A matrix in the caller's memory, in any orientation.
#pragma once

#include <concepts>

#include "core/integer.h"

namespace tilewright::matrix {

// Strides count elements, and may be negative, or 0 in an input.
template <class T>
struct Strided {
  T* data;
  int64_t rows, cols;
  int64_t row_stride, col_stride;

  TILEWRIGHT_INLINE T& operator()(int64_t i, int64_t j) const {
    return data[i * row_stride + j * col_stride];
  }
  TILEWRIGHT_INLINE Strided block(int64_t i, int64_t j, int64_t height, int64_t width) const {
    return {data + i * row_stride + j * col_stride, height, width, row_stride, col_stride};
  }
  TILEWRIGHT_INLINE Strided transposed() const {
    return {data, cols, rows, col_stride, row_stride};
  }
  template <std::same_as<const T> Const>
  TILEWRIGHT_INLINE operator Strided<Const>() const {
    return {data, rows, cols, row_stride, col_stride};
  }
};

}  // namespace tilewright::matrix
