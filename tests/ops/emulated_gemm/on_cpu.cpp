// The suites' targets (case.h) in the CPU's test programs.
#include "ops/emulated_gemm/case.h"

namespace tilewright::emulation {

// Only avx512-bf16 has neither stages nor an int8 product of its own.
std::vector<Target> targets() {
  std::vector<Target> levels(kAllIsas.begin(), kAllIsas.end());
  std::erase(levels, Isa::avx512_bf16);
  return levels;
}

Context context_for(Target target, int threads) { return {.threads = threads, .max_isa = target}; }

void multiply_on(const EmulatedGemmInputs& inputs, const EmulatedGemmOutputs& outputs,
                 const Options& options, const Context& context) {
  emulated_gemm(inputs, outputs, options, context);
}

}  // namespace tilewright::emulation
