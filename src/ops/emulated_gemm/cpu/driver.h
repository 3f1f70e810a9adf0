#pragma once

#include "ops/emulated_gemm/precision.h"

namespace tilewright::emulation {

// C = alpha A B + beta C. Returns the number of entries that were computed in FP64.
int64_t multiply(const Problem& problem, const Operands& operands, const Choice& choice,
                 const Context& context);

// C = beta C.
void scale_c(const Problem& problem, const Context& context);

}  // namespace tilewright::emulation
