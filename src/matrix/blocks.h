// The operands of a block product C (m x n) = A (m x k) B (k x n), and the matrices around them.
//
// Operands are made of 32-bit words. A word holds consecutive values along k: one f32, two bf16 or
// int16, or four int8.
//   A is row-major, so that a stage can write the next product's A directly.
//   B is cut into panels of a few vectors' width, each stored as [k / values per word][columns].
//   C is row-major f32, or for integer operands, int32 in the same memory.
#pragma once

#include "core/dtype.h"

namespace tilewright::matrix {

// Rows of a caller's matrix: evenly spaced, or, if `rows` is set, each at its own address.
struct Source {
  const std::byte* data;
  DType dtype;
  int64_t stride;  // bytes
  const std::byte* const* rows = nullptr;

  TILEWRIGHT_INLINE const std::byte* row(int64_t i) const {
    return rows != nullptr ? rows[i] : data + i * stride;
  }
};

struct Destination {
  std::byte* data;
  DType dtype;
  int64_t stride;  // bytes
};

// Whether the caller's matrix is the operand itself, or its transpose.
enum class Form { plain, transposed };

struct PanelA {
  std::byte* data;
  int64_t stride;  // bytes between rows
};

struct PanelB {
  std::byte* data;
  int64_t stride;  // bytes between panels
};

struct BlockC {
  float* data;
  int64_t stride;  // floats between rows

  TILEWRIGHT_INLINE float* row(int64_t i) const { return data + i * stride; }
  TILEWRIGHT_INLINE BlockC at(int64_t i, int64_t j) const { return {row(i) + j, stride}; }
  // The same memory as an f32 A operand.
  TILEWRIGHT_INLINE PanelA as_a() const { return {reinterpret_cast<std::byte*>(data), stride * 4}; }
};

struct Shape {
  int m, n, k;
};

}  // namespace tilewright::matrix
