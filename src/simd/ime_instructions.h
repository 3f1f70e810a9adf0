// SpacemiT's matrix extension. Tests put a software model in this file's place.
#pragma once

#include "simd/vec.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

using Square = uint32_t __attribute__((vector_size(2 * kBytes)));  // an even register and the next

// vmadot, four times: each operand is four lines of eight signed bytes, and word 4 i + j of sums[s]
// gets the dot product of row i and column j of cols[s].
//
// It takes its shape from vl and vtype, which only assembly can keep as they are from one
// instruction to the next. It is given by its encoding, since clang has its name only from 22 on.
TILEWRIGHT_INLINE void add_byte_squares(Square (&sums)[4], Words rows, const Words (&cols)[4]) {
  vuint32m2_t s0 = sums[0], s1 = sums[1], s2 = sums[2], s3 = sums[3];
  const vuint32m1_t a = rows, b0 = cols[0], b1 = cols[1], b2 = cols[2], b3 = cols[3];
  asm volatile(
      "vsetvli zero, %9, e8, m1, ta, ma\n\t"
      ".insn r 0x2B, 3, 0x71, %0, %4, %5\n\t"
      ".insn r 0x2B, 3, 0x71, %1, %4, %6\n\t"
      ".insn r 0x2B, 3, 0x71, %2, %4, %7\n\t"
      ".insn r 0x2B, 3, 0x71, %3, %4, %8"
      : "+&vr"(s0), "+&vr"(s1), "+&vr"(s2), "+&vr"(s3)
      : "vr"(a), "vr"(b0), "vr"(b1), "vr"(b2), "vr"(b3), "r"(int64_t{kBytes})
      : "vl", "vtype");
  sums[0] = s0;
  sums[1] = s1;
  sums[2] = s2;
  sums[3] = s3;
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
