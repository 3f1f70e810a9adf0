// A layer's weights after validation, still in the caller's memory.
#pragma once

#include "core/check.h"
#include "matrix/quantized_kernel.h"
#include "ops/int4_linear/linear.h"

namespace tilewright::linear {

inline constexpr Checker check("Linear");

// Of N and K. Far above any vocabulary, and sizes in bytes of one row still fit an int.
inline constexpr int64_t kMaxWidth = 1 << 24;

struct Problem {
  Array matrix;
  int inputs;
  int group_size;               // at most `inputs`
  std::optional<Array> scales;  // absent for float weights
  std::optional<Array> zeros, groups, bias;

  int outputs() const { return static_cast<int>(matrix.shape[0]); }
};

// Throws Error.
Problem validate(const Weights& weights);

// Refuses a zero point of the matrix `zeros` that is no 4-bit code.
void check_zeros(const Checker& checker, std::string_view name, const Array& zeros);

}  // namespace tilewright::linear
