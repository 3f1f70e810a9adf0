#include "ops/gdn/cpu/strided.h"

namespace tilewright::gdn {

using matrix::Form;

void Mover::read(Strided<const std::byte> from, int rows, int cols, matrix::BlockC to) const {
  if (from.has_dense_rows()) {
    f32_.copy_a({from.data, from.dtype, from.row_stride}, Form::plain, rows, cols, to.as_a());
  } else if (from.has_dense_cols() || rows == 1) {
    f32_.copy_a({from.data, from.dtype, from.col_stride}, Form::transposed, rows, cols, to.as_a());
  } else {
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < cols; ++j)
        to.row(i)[j] = static_cast<float>(read_real(from.at(i, j), from.dtype, 0));
    }
  }
}

void Mover::write(matrix::BlockC from, int rows, int cols, Strided<std::byte> to) const {
  if (to.has_dense_rows()) {
    f32_.store_c(from, Form::plain, rows, cols, {to.data, to.dtype, to.row_stride});
  } else if (to.has_dense_cols() || rows == 1) {
    f32_.store_c(from, Form::transposed, rows, cols, {to.data, to.dtype, to.col_stride});
  } else {
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < cols; ++j) write_real(to.at(i, j), to.dtype, 0, from.row(i)[j]);
    }
  }
}

}  // namespace tilewright::gdn
