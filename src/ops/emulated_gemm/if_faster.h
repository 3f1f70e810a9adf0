// For the drop-in BLAS, which has a native DGEMM to turn to.
#pragma once

#include "tilewright/emulated_gemm.h"

namespace tilewright::emulation {

// emulated_gemm() with automatic precision, unless this level, shape and data make it slower than
// DGEMM. It then returns false, with c untouched.
bool emulate_if_faster(const EmulatedGemmInputs& inputs, const Tensor& c,
                       const EmulatedGemmOptions& options, const Context& context);

}  // namespace tilewright::emulation
