// What happens to a score between the products: masks, dropout and SiLU.
//
// A hidden score is replaced by 0, and so is its dout . v. SiLU and its gradient then give 0 by
// themselves, so tiles that hide nothing run the same code without that step.
#pragma once

#include "ops/hstu/cuda/arguments.cuh"
#include "ops/hstu/dropout.h"

namespace tilewright::hstu::cuda {

// Bit b says whether `row` sees key first_key + b, and dropout keeps it. Each lane takes a row, and
// the lanes that hold its scores fetch the bits with a shuffle.
template <int Keys>
TILEWRIGHT_DEVICE auto kept_keys(const Arguments& in, const Sequence& sequence, int b, int head,
                                 int row, int first_key) {
  using Bits = std::conditional_t<(Keys > 32), uint64_t, uint32_t>;
  if (row >= sequence.queries) return Bits{0};
  const Mask mask(in.rule, sequence);
  auto bits = static_cast<Bits>(mask.visible(row, mask.row(row), first_key));
  if (in.dropout.least_kept == 0) return bits;
  const uint64_t row_key = dropout_row_key(in.dropout.seed, b, head, sequence.position(row));
#pragma unroll 4
  for (int key = 0; key < Keys; ++key) {
    const bool dropped = dropout_draw<uint32_t>(row_key, first_key + key) < in.dropout.least_kept;
    bits &= ~(Bits{dropped} << key);
  }
  return bits;
}

struct Activation {
  float p;      // SiLU(z)
  float slope;  // its derivative
};

// At z = alpha x. The special function unit does 16 operations a cycle, which with two to a score
// would hold back heads of 64. tanh needs only one, but its 11 bits are too few for fp16.
template <Half T>
TILEWRIGHT_DEVICE Activation activate(float x, float alpha) {
  float p, s;
  if constexpr (std::is_same_v<T, BFloat16>) {
    const float half = 0.5F * alpha * x, t = fast_tanh(half);
    p = fmaf(half, t, half);
    s = fmaf(0.5F, t, 0.5F);
  } else {
    s = sigmoid(alpha * x);
    p = alpha * x * s;
  }
  return {p, fmaf(p, 1 - s, s)};
}

}  // namespace tilewright::hstu::cuda
