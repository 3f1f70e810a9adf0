// For fronts in which the product's tensor is not called c.
#pragma once

#include <string_view>

#include "tilewright/emulated_gemm.h"

namespace tilewright::emulation {

// emulated_gemm(), with errors that say `c_name`.
void emulated_gemm_into(std::string_view c_name, const EmulatedGemmInputs& inputs,
                        const EmulatedGemmOutputs& outputs, const EmulatedGemmOptions& options,
                        const Context& context);

}  // namespace tilewright::emulation
