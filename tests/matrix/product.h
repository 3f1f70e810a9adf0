#pragma once

#include "matrix/blocks.h"
#include "support/buffer.h"

namespace tilewright::test {

// A random operand that the product sees as rows x cols, stored in the given form with gaps.
struct Matrix {
  Matrix(std::mt19937& random, DType dtype, int64_t rows, int64_t cols, matrix::Form stored_form)
      : form(stored_form),
        stored(Buffer::normal(random, dtype, plain() ? Dims{rows, cols} : Dims{cols, rows}, 1, 3)) {
  }

  bool plain() const { return form == matrix::Form::plain; }
  int64_t size(int axis) const { return stored.shape()[plain() ? axis : 1 - axis]; }
  double operator()(int64_t i, int64_t j) const {
    return stored[plain() ? i * size(1) + j : j * size(0) + i];
  }
  matrix::Source source() const {
    const Array array = stored.array();
    return {array.data, array.dtype, array.byte_stride(0)};
  }

  matrix::Form form;
  Buffer stored;
};

inline std::vector<double> product(const Matrix& a, const Matrix& b) {
  const int64_t m = a.size(0), n = b.size(1);
  std::vector<double> c(m * n), row(n);
  for (int64_t k = 0; k < a.size(1); ++k) {
    for (int64_t j = 0; j < n; ++j) row[j] = b(k, j);
    for (int64_t i = 0; i < m; ++i) {
      const double factor = a(i, k);
      for (int64_t j = 0; j < n; ++j) c[i * n + j] += factor * row[j];
    }
  }
  return c;
}

}  // namespace tilewright::test
