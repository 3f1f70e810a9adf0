// A lower bound of |A| |B|, against which errors are judged.
//
// With each line divided by its 2^exponent, G is the product of the magnitudes truncated to bf16.
// Those that are not 0 are first raised to kFaint. So G = 0 exactly where all of an entry's
// products are 0, nothing underflows, and |A| |B| >= G - 2 k kFaint.
#pragma once

#include <functional>

#include "ops/emulated_gemm/operand.h"

namespace tilewright::emulation {

inline constexpr double kFaint = 0x1p-60;

// Levels sum G in different orders. Each is within this fraction of canonical_magnitude().
inline constexpr double kMagnitudeTolerance = 0x1p-11;

// Calls visit(row, col, G) for each wanted kBlock x kBlock block, from several threads.
using MagnitudeVisitor = std::function<void(int64_t, int64_t, matrix::Strided<const double>)>;
void visit_magnitudes(const Problem& problem, const Operands& operands, const Context& context,
                      const MagnitudeVisitor& visit);

// One entry of G, with the same bits on every level.
double canonical_magnitude(const Operands& operands, int64_t row, int64_t col);

}  // namespace tilewright::emulation
