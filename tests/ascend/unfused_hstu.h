// The unfused HSTU, for its callers on the host.
#pragma once

#include "ascend/unfused_hstu_entry.h"
#include "support/buffer.h"

namespace tilewright::test {

inline Buffer scaled_causal_mask(int length) {
  Buffer mask(DType::f32, {length, length});
  for (int64_t cell = 0; cell < mask.size(); ++cell) {
    mask.set(cell, cell % length <= cell / length ? 1.0 / length : 0);
  }
  return mask;
}

}  // namespace tilewright::test
