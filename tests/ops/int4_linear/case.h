// Random layers, and the lists of them that every back end must pass.
#pragma once

#include "ops/int4_linear/reference.h"
#include "support/buffer.h"

namespace tilewright::linear {

using test::Buffer;

struct Case {
  // `type` is the matrix's: i32 for INT4.
  Case(DType type, int64_t n, int64_t k, int64_t group = 0, DType scale_type = DType::f16)
      : inputs(k), group_size(group) {
    if (type == DType::i32) {
      matrix = Buffer::uniform(random, type, {n, ceil_div(k, 8)}, INT32_MIN, INT32_MAX);
      scales = Buffer::normal(random, scale_type, {n, ceil_div(k, group)}, 0.1, 1);
    } else if (type == DType::i8) {
      matrix = Buffer::uniform(random, type, {n, k}, -128, 127);
      scales = Buffer::normal(random, scale_type, {n, 1}, 0.01);
    } else {
      matrix = Buffer::normal(random, type, {n, k}, 1, 1);
    }
  }

  Case& with_zeros() {
    zeros = Buffer::uniform(random, DType::i8, scales->shape(), 0, 15);
    return *this;
  }
  // Of unequal sizes, and the first is empty.
  Case& with_groups() {
    groups =
        Buffer::uniform(random, DType::i32, {inputs}, 1, static_cast<int>(scales->shape()[1]) - 1);
    return *this;
  }
  Case& with_bias() {
    bias = Buffer::normal(random, DType::bf16, {matrix.shape()[0]});
    return *this;
  }

  Weights weights() const { return {matrix, inputs, scales, group_size, zeros, groups, bias}; }
  Buffer rows(int64_t count) { return Buffer::normal(random, DType::f32, {count, inputs}, 1, 3); }
  std::vector<double> expected(const Buffer& x) const {
    return reference(validate(weights()), x.values());
  }
  // Of max|error| / max|y|: a few half-steps of the activations' grid.
  double limit(Precision precision) const {
    if (precision == Precision::fp32) return 2e-6;
    if (!scales) return matrix.array().dtype == DType::bf16 ? 5e-3 : 2e-6;
    return precision == Precision::a16 ? 8e-5 : 2e-2;
  }

  std::mt19937 random{4};
  Buffer matrix;
  int64_t inputs, group_size;
  std::optional<Buffer> scales, zeros, groups, bias;
};

// Each list calls run(case, rows).

void int4_groups_of_every_size(const auto& run) {
  run(Case(DType::i32, 65, 96, 32).with_bias(), 10);
  run(Case(DType::i32, 17, 129, 64, DType::bf16).with_zeros(), 17);
  run(Case(DType::i32, 9, 263, 128, DType::f32), 9);
  run(Case(DType::i32, 7, 300, 4096).with_zeros().with_bias(), 9);
  run(Case(DType::i32, 5, 250, 120), 9);
  run(Case(DType::i32, 8, 23, 5).with_zeros(), 9);
  run(Case(DType::i32, 1, 1, 1), 2);
}

void int4_groups_in_any_order(const auto& run) {
  run(Case(DType::i32, 19, 101, 32).with_groups().with_zeros(), 9);
  run(Case(DType::i32, 3, 290, 100).with_groups(), 2);
}

void int8_and_float_weights(const auto& run) {
  for (const DType type : {DType::i8, DType::f32, DType::bf16, DType::f16}) {
    run(Case(type, 67, 35).with_bias(), 9);
    run(Case(type, 5, 130), 2);
    run(Case(type, 4, 3), 1);
  }
}

}  // namespace tilewright::linear
