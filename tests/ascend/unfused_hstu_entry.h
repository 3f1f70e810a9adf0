// HSTU's forward pass as a framework runs it without a fused kernel: a batched product, a pointwise
// kernel and another product, with all N x N scores of every head in GM between them.
#pragma once

#include "ascend/entry.h"

namespace tilewright::test {

// Tensors are dense bf16, and all sequences have one length. It and `dim` are multiples of 16.
struct UnfusedHstu {
  const void *q, *k, *v;  // [B N, H, D]
  const void* mask;       // [N, N] floats: the scale s, or 0
  void* scores;           // [B, H, N, N]
  void* out;
  int sequences, heads, length, dim;
  float alpha;
};

TILEWRIGHT_ASCEND_ENTRY void unfused_hstu(ascend::Launch groups, const UnfusedHstu& call);

}  // namespace tilewright::test
