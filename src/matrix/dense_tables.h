// What a level supplies to dense.h, for T = float and double.
//
// Both operands are packed along k, in strips as wide as a register tile and padded with zeros:
//   A into slivers, [m / tile_rows][k][tile_rows];
//   B into panels,  [n / tile_cols][k][tile_cols].
#pragma once

#include "matrix/strided.h"

namespace tilewright::matrix {

// c = alpha a b + beta c, for k > 0.
template <class T>
struct DenseBlock {
  T alpha, beta;
  int k;
  const T* slivers;
  const T* b;
  int64_t b_stride;  // between the rows of a B that is used where it lies
  Strided<T> c;
};

template <class T>
struct DenseKernels {
  int tile_rows, tile_cols;
  void (*pack_a)(Strided<const T> a, T* slivers);
  void (*pack_b)(Strided<const T> b, T* panels);
  void (*unpack_b)(Strided<T> b, const T* panels);
  void (*multiply)(const DenseBlock<T>& block);
  // For a B with contiguous rows that is not packed. Its width is a multiple of tile_cols.
  void (*multiply_unpacked)(const DenseBlock<T>& block);
  // panel = L^-1 panel, for L [m, m]. The sliver that starts at row i is packed with
  // k = i + tile_rows, and follows the one above it. The panel has whole slivers' rows.
  void (*solve)(const T* slivers, int m, bool unit_diagonal, T* panel);
  // Multiplies and adds on registers alone, and returns the flops done.
  double (*spin)(int64_t rounds);
};

}  // namespace tilewright::matrix
