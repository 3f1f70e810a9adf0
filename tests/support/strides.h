// The same values under other strides.
#pragma once

#include "support/buffer.h"

namespace tilewright::test {

enum class Layout {
  dense,
  swapped,    // the last axis and the one before it change places in memory
  reversed,   // the first axis is the dense one
  scattered,  // no stride is 1, and the last is negative
};

inline constexpr std::array kLayouts{Layout::dense, Layout::swapped, Layout::reversed,
                                     Layout::scattered};

class LaidOut {
 public:
  LaidOut(const Buffer& values, Layout layout)
      : dtype_(values.array().dtype), shape_(values.shape()) {
    const int rank = shape_.size();
    std::vector<int> order(rank);  // from the dense axis outwards
    for (int i = 0; i < rank; ++i) order[i] = layout == Layout::reversed ? i : rank - 1 - i;
    if (layout == Layout::swapped && rank > 1) std::swap(order[0], order[1]);
    int64_t size = layout == Layout::scattered ? 2 : 1;
    for (const int axis : order) {
      strides_[axis] = size;
      size *= shape_[axis];
    }
    if (layout == Layout::scattered && size > 0) {
      start_ = (shape_[rank - 1] - 1) * strides_[rank - 1];
      strides_[rank - 1] *= -1;
    }
    memory_ = Buffer(dtype_, {size});
    for (int64_t i = 0; i < values.size(); ++i) memory_.set(position(i), values[i]);
  }

  Tensor tensor() {
    return {static_cast<std::byte*>(memory_.tensor().data) + start_ * size_of(dtype_), dtype_,
            shape_, Dims(std::span(strides_).first(shape_.size()))};
  }

  Buffer dense() const {
    Buffer values(dtype_, shape_);
    for (int64_t i = 0; i < values.size(); ++i) values.set(i, memory_[position(i)]);
    return values;
  }

 private:
  int64_t position(int64_t index) const {
    int64_t sum = start_;
    for (int axis = shape_.size() - 1; axis >= 0; index /= shape_[axis--])
      sum += index % shape_[axis] * strides_[axis];
    return sum;
  }

  DType dtype_;
  Dims shape_;
  std::array<int64_t, Dims::kMaxRank> strides_{};
  int64_t start_ = 0;
  Buffer memory_;
};

}  // namespace tilewright::test
