// A few rows in a vector core's buffer, and the copies and arithmetic that take all of them at
// once.
#pragma once

#include "ascend/kernel.h"

namespace tilewright::norm::npu {

using namespace ascend;

constexpr int kLanes = kRepeatBytes / sizeof(float);

// Rows lie `pitch` elements apart. What a copy leaves between them is garbage, which passes through
// elementwise calls but reaches no sum and no output.
struct Tile {
  int64_t row;
  int rows, column, columns, pitch;

  __aicore__ inline int extent() const { return (rows - 1) * pitch + columns; }
};

// A matrix in global memory.
template <class T>
struct Matrix {
  GM_ADDR data;
  int64_t stride;

  __aicore__ inline void load(const Tile& tile, const LocalTensor<T>& to) const {
    AscendC::DataCopyPad(to, corner(tile),
                         AscendC::DataCopyExtParams(tile.rows, bytes(tile), gap(tile), 0, 0),
                         AscendC::DataCopyPadExtParams<T>(false, 0, 0, static_cast<T>(0)));
  }
  __aicore__ inline void store(const Tile& tile, const LocalTensor<T>& from) const {
    AscendC::DataCopyPad(corner(tile), from,
                         AscendC::DataCopyExtParams(tile.rows, bytes(tile), 0, gap(tile), 0));
  }

 private:
  __aicore__ inline GlobalTensor<T> corner(const Tile& tile) const {
    return global<T>(data, tile.row * stride + tile.column);
  }
  __aicore__ inline int64_t bytes(const Tile& tile) const { return tile.columns * sizeof(T); }
  __aicore__ inline int64_t gap(const Tile& tile) const {
    return tile.rows > 1 ? stride * sizeof(T) - bytes(tile) : 0;
  }
};

struct Plus {
  template <class... Operands>
  __aicore__ static inline void apply(const Operands&... operands) {
    AscendC::Add(operands...);
  }
};
struct Times {
  template <class... Operands>
  __aicore__ static inline void apply(const Operands&... operands) {
    AscendC::Mul(operands...);
  }
};

// a = a op b in the first `columns` of each row. b's rows are `b_pitch` apart, so 0 repeats one.
// It takes a call for each row or for each strip of lanes, whichever are fewer.
template <class Op>
__aicore__ inline void combine(const Tile& tile, int columns, const LocalTensor<float>& a,
                               const LocalTensor<float>& b, int b_pitch) {
  const int step = tile.pitch / kBlockFloats;
  if (step > kMaxRepeats || tile.rows <= steps_in(columns, kLanes)) {
    for (int i = 0; i < tile.rows; ++i) {
      Op::apply(a[i * tile.pitch], a[i * tile.pitch], b[i * b_pitch], columns);
    }
    return;
  }
  const AscendC::BinaryRepeatParams strides(1, 1, 1, step, step, b_pitch / kBlockFloats);
  for (int j = 0; j < columns; j += kLanes) {
    const uint64_t lanes = smaller(columns - j, kLanes);
    Op::apply(a[j], a[j], b[j], lanes, tile.rows, strides);
  }
}

// Folds each row in half until it fits the lanes, and adds those. The order depends on the width
// alone, so a row has the same bits in any tile. `terms` is lost.
__aicore__ inline void sum_rows(const Tile& tile, const LocalTensor<float>& terms,
                                const LocalTensor<float>& sums) {
  int columns = tile.columns;
  while (columns > kLanes) {
    const int kept = steps_in(columns, 2 * kLanes) * kLanes;
    combine<Plus>(tile, columns - kept, terms, terms[kept], tile.pitch);
    vector_barrier();
    columns = kept;
  }
  AscendC::WholeReduceSum(sums, terms, columns, tile.rows, 1, 1, tile.pitch / kBlockFloats);
}

}  // namespace tilewright::norm::npu
