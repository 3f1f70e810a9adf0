// The same matrix as the public API sees it, and as the matrix core does.
#pragma once

#include "core/array.h"
#include "matrix/strided.h"

namespace tilewright::matrix {

template <class T, class Byte>
Strided<T> strided(const BasicArray<Byte>& x) {
  return {reinterpret_cast<T*>(x.data), x.shape[0], x.shape[1], x.strides[0], x.strides[1]};
}

template <class T>
auto tensor_of(const Strided<T>& x) {
  return view(x.data, {x.rows, x.cols}, {x.row_stride, x.col_stride});
}

}  // namespace tilewright::matrix
