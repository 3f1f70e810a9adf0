#include <algorithm>

#include "ops/int4_linear/problem.h"

namespace tilewright::linear {
namespace {

Array read_groups(const ConstTensor& tensor, int64_t inputs, int64_t count) {
  const Array groups = check.integers("groups", tensor, {{"K", inputs}});
  for (int64_t k = 0; k < inputs; ++k) {
    check.that(groups.integer(k) >= 0 && groups.integer(k) < count, "groups[", k,
               "] must be in [0, ", count, "), got ", groups.integer(k));
  }
  return groups;
}

}  // namespace

void check_zeros(const Checker& checker, std::string_view name, const Array& zeros) {
  for (int64_t n = 0; n < zeros.shape[0]; ++n) {
    for (int64_t g = 0; g < zeros.shape[1]; ++g) {
      const int64_t zero = zeros.integer(n, g);
      checker.that(zero >= 0 && zero <= 15, name, " must be in [0, 15], got ", zero);
    }
  }
}

Problem validate(const Weights& w) {
  check.that(w.inputs >= 1 && w.inputs <= kMaxWidth, "inputs must be in [1, ", kMaxWidth, "], got ",
             w.inputs);
  const bool int4 = w.matrix.dtype == DType::i32, integer = int4 || w.matrix.dtype == DType::i8;
  const Array matrix =
      check.input("matrix", w.matrix, {DType::f32, DType::bf16, DType::f16, DType::i8, DType::i32},
                  {{"N"}, int4 ? Axis{"ceil(K / 8)", ceil_div(w.inputs, 8)} : Axis{"K", w.inputs}});
  const Axis outputs{"N", matrix.shape[0]};
  check.that(outputs.size >= 1 && outputs.size <= kMaxWidth, "matrix must have N in [1, ",
             kMaxWidth, "], got shape ", matrix.shape);
  check.that(w.scales || !integer, "scales must be given with integer weights, got none");
  check.that(!w.scales || integer, "scales are only for integer weights, got ", name(matrix.dtype),
             " ones");
  check.that(int4 || !(w.zeros || w.groups), "zeros and groups are only for INT4 weights, got ",
             name(matrix.dtype), " ones");
  check.that(!int4 || w.group_size >= 1, "group_size must be positive for INT4 weights, got ",
             w.group_size);

  const auto inputs = static_cast<int>(w.inputs);
  const int group_size = int4 ? static_cast<int>(std::min(w.group_size, w.inputs)) : inputs;
  const Axis groups{"groups", ceil_div(inputs, group_size)};
  Problem problem{matrix, inputs, group_size, {}, {}, {}, {}};
  if (w.scales)
    problem.scales =
        check.input("scales", *w.scales, kFloats, {outputs, groups}, LastAxis::strided);
  if (w.zeros) {
    problem.zeros =
        check.input("zeros", *w.zeros, {DType::i8}, {outputs, groups}, LastAxis::strided);
    check_zeros(check, "zeros", *problem.zeros);
  }
  if (w.groups) problem.groups = read_groups(*w.groups, inputs, groups.size);
  if (w.bias) problem.bias = check.input("bias", *w.bias, kFloats, {outputs}, LastAxis::strided);
  return problem;
}

}  // namespace tilewright::linear
