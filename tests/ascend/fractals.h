// Matrices for the tests of the model's cube, and their way to its operand buffers.
#pragma once

#include <algorithm>
#include <random>

#include "ascend/modelled.h"
#include "core/integer.h"

namespace tilewright::test {

// Small integers, so that every product is exact in every type.
struct Matrix {
  Matrix(int row_count, int column_count)
      : rows(row_count), columns(column_count), values(rows * columns) {}
  static Matrix draw(int rows, int columns, int seed) {
    Matrix matrix(rows, columns);
    std::mt19937 random(seed);
    for (float& value : matrix.values) value = static_cast<float>(random() % 5) - 2;
    return matrix;
  }
  float& at(int i, int j) { return values[i * columns + j]; }
  float at(int i, int j) const { return values[i * columns + j]; }

  Matrix transposed() const {
    Matrix result(columns, rows);
    for (int e = 0; e < rows * columns; ++e) result.at(e % columns, e / columns) = values[e];
    return result;
  }
  Matrix operator*(const Matrix& other) const {
    Matrix result(rows, other.columns);
    for (int e = 0; e < rows * columns; ++e) {
      for (int j = 0; j < other.columns; ++j)
        result.at(e / columns, j) += values[e] * other.at(e % columns, j);
    }
    return result;
  }

  int rows, columns;
  Floats values;
};

template <class T>
void to_l1(const LocalTensor<T>& to, const GlobalTensor<T>& from, int rows, int columns) {
  DataCopy(to, from, Nd2NzParams(1, rows, columns, 0, columns, round_up(rows, 16), 1, 0));
}

// X is rows x columns in L1. The operand, A or B, is X or its transpose.
template <class T>
void to_l0(const LocalTensor<T>& to, const LocalTensor<T>& x, int rows, int columns, bool is_b,
           bool transposed) {
  const int r = ceil_div(rows, 16), c = ceil_div(columns, 16);
  if (transposed) return LoadData(to, x, LoadData2DParams(0, r * c, 1, 0, 0, !is_b, 0));
  for (int a = 0; a < r; ++a)
    LoadData(to[256 * a * c], x[256 * a], LoadData2DParams(0, c, r, 0, 0, is_b, 0));
}

}  // namespace tilewright::test
