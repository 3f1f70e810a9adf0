// What a kernel knows of a call: where each tensor's rows lie, and the formula's constants.
#pragma once

#include <functional>
#include <numeric>

#include "gpu/kernel.cuh"
#include "ops/rmsnorm/problem.h"

namespace tilewright::norm {

// The leading axes of a tensor, innermost first. Those that continue each other are joined, so a
// dense tensor has one, and finding its rows takes no division.
class Rows {
 public:
  Rows() = default;  // an absent tensor, all of whose rows are null

  template <class Byte>
  Rows(const BasicArray<Byte>& array)
      : data_(const_cast<std::byte*>(array.data)), dtype_(array.dtype) {
    for (int axis = array.shape.size() - 2; axis >= 0; --axis) {
      if (array.shape[axis] == 1) continue;
      if (array.byte_stride(axis) != sizes_[last_] * strides_[last_]) {
        if (sizes_[last_] != 1) sizes_[++last_] = 1;
        strides_[last_] = array.byte_stride(axis);
      }
      sizes_[last_] *= array.shape[axis];
    }
  }

  template <class Byte>
  Rows(const std::optional<BasicArray<Byte>>& array) : Rows(array ? Rows(*array) : Rows()) {}

  TILEWRIGHT_DEVICE explicit operator bool() const { return data_ != nullptr; }
  TILEWRIGHT_DEVICE DType dtype() const { return dtype_; }

  TILEWRIGHT_DEVICE std::byte* operator[](uint64_t row) const {
    std::byte* start = data_;
#pragma unroll 1
    for (int axis = 0; axis < last_; row /= sizes_[axis++]) {
      start += static_cast<int64_t>(row % sizes_[axis]) * strides_[axis];
    }
    return start + static_cast<int64_t>(row) * strides_[last_];
  }

 private:
  std::byte* data_ = nullptr;
  DType dtype_ = DType::f32;
  int last_ = 0;
  int64_t sizes_[Dims::kMaxRank - 1] = {1};
  int64_t strides_[Dims::kMaxRank - 1] = {};  // in bytes
};

struct Inputs {
  explicit Inputs(const Problem& problem)
      : x(problem.x),
        residual(problem.residual),
        weight(problem.weight),
        gate(problem.gate),
        rows(std::accumulate(problem.x.shape.begin(), problem.x.shape.end() - 1, int64_t{1},
                             std::multiplies())),
        width(problem.width()),
        eps(static_cast<float>(problem.options.eps)),
        weight_offset(problem.weight ? static_cast<float>(problem.options.weight_offset) : 1) {}

  TILEWRIGHT_DEVICE float inverse_rms(float squares) const {
    return 1 / std::sqrt(squares / static_cast<float>(width) + eps);
  }

  Rows x, residual, weight, gate;
  int64_t rows;
  int width;
  float eps;
  float weight_offset;  // an absent weight reads as zeros, so this is then 1
};

// Calls visit.operator()<T, N>() with x's type, and the elements that an access may take: 16 bytes
// of them if the rows of the inputs and of `others` all start and end on such a boundary, else one.
void with_access(const Problem& problem, const auto& visit, const auto&... others) {
  const auto& [x, residual, weight, gate, options] = problem;
  const auto aligned = [](const auto&... arrays) { return (gpu::is_aligned(arrays) && ...); };
  const bool whole = aligned(x, residual, weight, gate, others...) &&
                     problem.width() * size_of(x.dtype) % gpu::kVectorBytes == 0;
  const auto as = [&]<class T>(T) {
    if (whole) return visit.template operator()<T, gpu::kVector<T>>();
    visit.template operator()<T, 1>();
  };
  TILEWRIGHT_WITH_FLOAT_TYPE(x.dtype, as);
}

}  // namespace tilewright::norm
