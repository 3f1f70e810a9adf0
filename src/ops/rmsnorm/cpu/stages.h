// RMSNorm's vector kernels, compiled per level. They neither allocate nor start threads, so any
// driver may call them from its own region. Nothing needs alignment, and no row needs padding.
#pragma once

#include "core/dtype.h"

namespace tilewright::norm {

// Evenly spaced rows of one tensor. Null data means that the tensor is absent.
template <class Byte>
struct BasicRows {
  Byte* data = nullptr;
  int64_t stride = 0;  // bytes

  TILEWRIGHT_INLINE explicit operator bool() const { return data != nullptr; }
  TILEWRIGHT_INLINE Byte* operator[](int64_t row) const { return data + row * stride; }
};
using Rows = BasicRows<const std::byte>;
using MutableRows = BasicRows<std::byte>;

// What the rows of a call have in common.
struct Norm {
  int width;
  float eps;
  const float* factors;  // weight_offset + weight
  DType dtype = DType::f32;
  DType gate_dtype = DType::f32;  // of the gate and its gradient
  bool round_steps = false;       // R and R r are rounded to `dtype`
  bool round_product = false;     // so is their product with the factor, before a gate
  bool bypass_cache = false;      // most of y goes straight to memory
};

struct ForwardRows {
  int64_t count;
  Rows x;
  MutableRows y;
  Rows residual = {};
  MutableRows residual_out = {};  // present if the residual is
  Rows gate = {};                 // absent if the residual is present
};

struct BackwardRows {
  int64_t count;
  Rows x, residual, gate, dy, dresidual_out;
  MutableRows dx, dgate;
};

// Rows in scratch memory are padded to the widest vector.
TILEWRIGHT_INLINE constexpr int padded(int width) { return round_up(width, 16); }

// Short rows go in groups of up to this many elements: 8 KiB in f32, a small part of any L1.
inline constexpr int kGroupFloats = 2048;

TILEWRIGHT_INLINE constexpr int forward_scratch_floats(int width) {
  return greater(padded(width), kGroupFloats);
}
TILEWRIGHT_INLINE constexpr int backward_scratch_floats(int width) { return 3 * padded(width); }

struct ForwardStages {
  // factors[h] = offset + weight[h], or 1 for a null weight.
  void (*make_factors)(const std::byte* weight, DType dtype, int width, float offset,
                       float* factors);
  void (*normalize)(const Norm& norm, const ForwardRows& rows, float* scratch);
};

struct BackwardStages {
  // Adds the rows' shares, in order, to `dweight`, which is padded.
  void (*differentiate)(const Norm& norm, const BackwardRows& rows, float* dweight, float* scratch);
  // Stores the sums, in order, of the first `columns` floats of `count` padded rows.
  void (*add_up)(Rows parts, int64_t count, int columns, DType dtype, std::byte* sums);
};

}  // namespace tilewright::norm
