// How [A | b] lies on a P x Q grid: in square blocks, dealt cyclically along both sides.
//
// A rank keeps its part row-major. Pivoting moves rows, so a swap is then two contiguous copies;
// in HPL's column-major layout it touches a cache line for each entry.
#pragma once

#include <algorithm>

#include "core/integer.h"
#include "matrix/kernel.h"
#include "matrix/strided.h"

namespace tilewright::linpack {

using matrix::Strided;

// One side of the matrix, as part `own` of `parts` sees it.
struct Axis {
  int64_t block;
  int parts, own;

  int owner(int64_t global) const { return static_cast<int>(global / block % parts); }
  bool owns(int64_t global) const { return owner(global) == own; }

  // How many of this part's indices are below `global`. For one of its own, that is its local
  // index.
  int64_t before(int64_t global) const {
    const int64_t cycle = block * parts;
    return global / cycle * block + std::clamp<int64_t>(global % cycle - own * block, 0, block);
  }
  Range local(Range global) const { return {before(global.first), before(global.end)}; }
  int64_t global(int64_t local) const {
    return (local / block * parts + own) * block + local % block;
  }
};

struct Layout {
  int64_t n;
  Axis rows, cols;

  int64_t blocks() const { return ceil_div(n, rows.block); }
  // The global rows or columns of A in a block. Past the last block, the range is empty.
  Range block(int64_t index) const {
    return {std::min(index * rows.block, n), std::min((index + 1) * rows.block, n)};
  }
  int64_t local_rows() const { return rows.before(n); }
  int64_t local_cols() const { return cols.before(n + 1); }  // b is column n
};

// So that neighbouring rows or columns never crowd one cache set.
template <class T>
int64_t padded_stride(int64_t length) {
  constexpr int64_t kSize = sizeof(T);
  return matrix::skewed(length * kSize) / kSize;
}

template <class T>
Strided<T> part(Strided<T> matrix, Range rows, Range cols) {
  return matrix.block(rows.first, cols.first, rows.size(), cols.size());
}

}  // namespace tilewright::linpack
