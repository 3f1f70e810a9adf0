// How large a method's error can be, and the fewest moduli that keep it small.
//
// Divide each line by its 2^exponent, and let delta bound what its values lose on becoming
// integers. Before the last rounding, entry (i, j) is then off by at most
//
//   E = delta_i |y_j|_1 + delta_j |y_i|_1 + k delta_i delta_j.
//
// That is compared with a lower bound of |A| |B|. For even data one comes free, from the lines'
// means mu and deviations sigma: the sum of |y_i| |y_j| is at least k (mu_i mu_j - sigma_i
// sigma_j). Other data costs one bf16 product (magnitudes.h).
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
