// The passes over whole tensors before and after an attention kernel.
#pragma once

#include <vector>

#include "ops/hstu/cuda/arguments.cuh"
#include "ops/hstu/problem.h"

namespace tilewright::hstu::cuda {

class Staging {
 public:
  // An array with leading axes of size 1 added.
  struct View {
    std::byte* data;
    DType dtype;
    int64_t shape[4], strides[4];
  };
  enum class Source { array, zeros, itself };
  struct Transfer {
    View to;
    Source source;
    View from;  // zeros follow its last column
  };

  Staging(Call& call, const Problem& problem);

  // Head sizes such as 25 and 50 have no aligned layout without gaps, so a call that has one works
  // on padded copies. Any other works in place, and refuses rows that are not aligned.
  Rows input(std::string_view name, const Array& array);
  // Autograd, not the caller, lays out a gradient, so one that is not aligned is copied too.
  Rows gradient(const Array& array);
  MutableRows output(std::string_view name, const MutableArray& array);
  // An output of which the kernel writes only some elements, in place.
  void sparse_output(const MutableArray& array);
  // Zeros, laid out densely, that will be rounded into `array`.
  template <class Sum>
  Sum* sums_for(const MutableArray& array) {
    Sum* sums = call_.zeros<Sum>(elements(array.shape));
    copy_out(array, dense(reinterpret_cast<std::byte*>(sums), dtype_of<Sum>(), array.shape));
    return sums;
  }

  void before_kernel() const;
  // If `*faults` is not 0, this fills every output with NaN instead.
  void after_kernel(const uint32_t* faults) const;

 private:
  static int64_t elements(const Dims& shape);
  static View dense(std::byte* data, DType dtype, const Dims& shape);
  View padded_like(const Dims& shape, DType dtype);
  Rows copy_in(const Array& array);
  void copy_out(const MutableArray& to, const View& from);

  Call& call_;
  bool pads_;
  bool has_spare_rows_;
  std::vector<Transfer> before_, after_;
};

}  // namespace tilewright::hstu::cuda
