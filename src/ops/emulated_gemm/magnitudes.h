// G, the lower bound of |A| |B| that errors are judged against (error_model.h), on the CPU.
#pragma once

#include <functional>

#include "ops/emulated_gemm/operand.h"

namespace tilewright::emulation {

// Calls visit(row, col, G) for each wanted kBlock x kBlock block, from several threads.
using MagnitudeVisitor = std::function<void(int64_t, int64_t, matrix::Strided<const double>)>;
void visit_magnitudes(const Problem& problem, const Operands& operands, const Context& context,
                      const MagnitudeVisitor& visit);

// One entry of G, with the same bits on every level.
double canonical_magnitude(const Operands& operands, int64_t row, int64_t col);

}  // namespace tilewright::emulation
