// The error model (error_model.h) applied on the CPU: the fewest moduli, or a method's bound.
#pragma once

#include "ops/emulated_gemm/operand.h"

namespace tilewright::emulation {

struct Choice {
  Method method;  // with no terms if nothing is left to emulate
  // Not 0 for each block of C that goes to FP64, in row-major order. Empty means none.
  std::vector<std::uint8_t> fp64_blocks = {};
  double error_bound = 0;  // relative to |A| |B|
};

// The same on every level.
Choice choose_moduli(const Problem& problem, const Operands& operands, const Context& context);

double error_bound(const Problem& problem, const Operands& operands, const Method& method,
                   const Context& context);

}  // namespace tilewright::emulation
