// The fall-back (fall_back.h) on the CPU.
#pragma once

#include "ops/emulated_gemm/cpu/stages.h"
#include "ops/emulated_gemm/operand.h"

namespace tilewright::emulation {

// Overwrites the block at (row, col), which is `entries` [kBlock][kBlock]: all of it, or only the
// lines that are not finite. Returns how many wanted entries that was.
int64_t multiply_in_fp64(const Fp64Stages& stages, const Problem& problem, const Operands& operands,
                         int64_t row, int64_t col, bool all, double* entries);

}  // namespace tilewright::emulation
