// The fall-back: entries of A B in FP64, for special values and for data that no moduli serve.
//
// A plain DGEMM would do for neither promise. Its error can reach k u, and its bits follow the
// level. Here products are summed in chains of at most sqrt(k), and the chains are added without
// loss.
#pragma once

#include "ops/emulated_gemm/cpu/stages.h"
#include "ops/emulated_gemm/operand.h"

namespace tilewright::emulation {

// Relative to |A| |B|.
double fp64_error_bound(int64_t k);

// Overwrites the block at (row, col), which is `entries` [kBlock][kBlock]: all of it, or only the
// lines that are not finite. Returns how many wanted entries that was.
int64_t multiply_in_fp64(const Fp64Stages& stages, const Problem& problem, const Operands& operands,
                         int64_t row, int64_t col, bool all, double* entries);

}  // namespace tilewright::emulation
