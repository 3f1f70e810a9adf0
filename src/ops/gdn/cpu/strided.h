// Moving a matrix of any strides and float type to and from an f32 block.
#pragma once

#include "core/array.h"
#include "matrix/kernel.h"

namespace tilewright::gdn {

template <class Byte>
struct Strided {
  Byte* data;
  DType dtype;
  int64_t row_stride, col_stride;  // bytes

  bool has_dense_rows() const { return col_stride == size_of(dtype); }
  bool has_dense_cols() const { return row_stride == size_of(dtype); }
  Byte* at(int64_t row, int64_t col) const { return data + row * row_stride + col * col_stride; }
};

// The matrix along two axes of an array, from the element at `index` on.
template <class Byte>
Strided<Byte> matrix_of(const BasicArray<Byte>& array, int row_axis, int col_axis, auto... index) {
  return {array.at(index...), array.dtype, array.byte_stride(row_axis),
          array.byte_stride(col_axis)};
}

// Whole vectors move where either stride is 1, so blocks must be padded as Kernel::take_c does.
class Mover {
 public:
  explicit Mover(Isa isa) : f32_(DType::f32, isa) {}

  void read(Strided<const std::byte> from, int rows, int cols, matrix::BlockC to) const;
  void write(matrix::BlockC from, int rows, int cols, Strided<std::byte> to) const;

 private:
  matrix::Kernel f32_;
};

}  // namespace tilewright::gdn
