// The rows of several tensors of one shape, as runs that are evenly spaced in each of them.
//
// Dense tensors are a single run. [B, T, heads, 128] cut from a wider projection has one per token.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "core/array.h"
#include "ops/rmsnorm/cpu/stages.h"

namespace tilewright::norm {

// Rows along the innermost axis, from a position on.
struct Run {
  std::array<int64_t, Dims::kMaxRank> position;
  int axis;  // the innermost one of more than one row
  int64_t count;

  template <class Byte>
  BasicRows<Byte> of(const BasicArray<Byte>& array) const {
    int64_t offset = 0;
    for (int a = 0; a < array.shape.size() - 1; ++a) offset += position[a] * array.strides[a];
    return {array.data + offset * size_of(array.dtype), array.byte_stride(axis)};
  }

  template <class Byte>
  BasicRows<Byte> of(const std::optional<BasicArray<Byte>>& array) const {
    return array ? of(*array) : BasicRows<Byte>{};
  }
};

class Runs {
 public:
  // `others` are arrays of x's shape, or optional ones.
  explicit Runs(const Array& x, const auto&... others) : shape_(x.shape) {
    bool even = true;
    for (int axis = shape_.size() - 2; axis >= 0; --axis) {
      if (shape_[axis] == 1) continue;
      if (rows_ == 1) inner_ = axis;
      even = even && continues(x, axis) && (continues(others, axis) && ...);
      rows_ *= shape_[axis];
      if (even) run_rows_ = rows_, outer_axes_ = axis;
    }
  }

  int64_t rows() const { return rows_; }

  // Calls visit(run) for the rows [begin, end), in order.
  void for_each(int64_t begin, int64_t end, const auto& visit) const {
    if (begin == end) return;
    // The inner axis counts a run's rows, even where the run spans several axes.
    Run run{{}, inner_, 0};
    run.position[inner_] = begin % run_rows_;
    int64_t index = begin / run_rows_;
    for (int axis = outer_axes_ - 1; axis >= 0; index /= shape_[axis--]) {
      run.position[axis] = index % shape_[axis];
    }
    for (int64_t row = begin; row < end; row += run.count) {
      run.count = std::min(run_rows_ - run.position[inner_], end - row);
      visit(run);
      run.position[inner_] = 0;
      for (int axis = outer_axes_ - 1; axis >= 0 && ++run.position[axis] == shape_[axis]; --axis) {
        run.position[axis] = 0;
      }
    }
  }

 private:
  // Whether a step along `axis` goes on where the rows of the axes inside it end.
  template <class Byte>
  bool continues(const BasicArray<Byte>& array, int axis) const {
    return array.strides[axis] == rows_ * array.strides[inner_];
  }
  template <class T>
  bool continues(const std::optional<T>& array, int axis) const {
    return !array || continues(*array, axis);
  }

  Dims shape_;
  int inner_ = 0;
  int outer_axes_ = 0;  // the leading ones, which choose a run
  int64_t rows_ = 1;
  int64_t run_rows_ = 1;
};

}  // namespace tilewright::norm
