// Boxes of cells, and views of the fields on them. Cell (i, j, k) of a level with spacing h is
// centred at (i + ½, j + ½, k + ½) h, and boxes are half-open.
#pragma once

#include "core/integer.h"

namespace tilewright::bbh {

// How far a stencil or a transfer reads from its cell.
inline constexpr int kReach = 3;

// Rows start on a cache line and are padded to one, which is also the widest vector.
inline constexpr int kLineCells = kCacheLine / sizeof(double);

struct Box {
  int lo[3], hi[3];

  TILEWRIGHT_INLINE constexpr int size(int axis) const { return hi[axis] - lo[axis]; }
  TILEWRIGHT_INLINE constexpr bool empty() const {
    return size(0) <= 0 || size(1) <= 0 || size(2) <= 0;
  }
  TILEWRIGHT_INLINE constexpr int64_t volume() const {
    return empty() ? 0 : int64_t{size(0)} * size(1) * size(2);
  }
  // With another range on one axis.
  TILEWRIGHT_INLINE constexpr Box with(int axis, int first, int end) const {
    Box box = *this;
    box.lo[axis] = first;
    box.hi[axis] = end;
    return box;
  }
  bool operator==(const Box&) const = default;
};

// The layout is [z][y][field][x], so that a row of all fields is one stream of memory.
struct Grid {
  double* data;  // at box.lo
  Box box;
  int64_t field, row, plane;  // strides

  TILEWRIGHT_INLINE constexpr int64_t offset(int i, int j, int k) const {
    return (k - box.lo[2]) * plane + (j - box.lo[1]) * row + (i - box.lo[0]);
  }
  TILEWRIGHT_INLINE constexpr double* at(int i, int j, int k, int f = 0) const {
    return data + offset(i, j, k) + f * field;
  }
};

}  // namespace tilewright::bbh
