// The exact product, for tests. It shares no arithmetic with the emulation.
#pragma once

#include "ops/emulated_gemm/problem.h"

namespace tilewright::emulation {

// One entry of A B, for finite lines.
struct ExactEntry {
  double rounded;  // to nearest even
  // These have the range that sums of products of doubles need, on x86 and on 64-bit Arm.
  long double high, low;  // their sum is the entry, to 120 bits or more
  long double magnitude;  // of |A| |B|
};

ExactEntry exact_entry(Lines a, Lines b, int64_t row, int64_t col);

}  // namespace tilewright::emulation
