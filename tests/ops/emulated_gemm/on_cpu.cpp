// The suites' targets (case.h) in the CPU's test programs.
#include "ops/emulated_gemm/case.h"

namespace tilewright::emulation {

// The two VNNI widths have stages of their own, and avx512-bf16 has none.
std::vector<Target> targets() {
  return {Isa::portable, Isa::avx2, Isa::avx2_vnni, Isa::avx512, Isa::avx512_vnni, Isa::amx};
}

Context context_for(Target target, int threads) { return {.threads = threads, .max_isa = target}; }

void multiply_on(const EmulatedGemmInputs& inputs, const EmulatedGemmOutputs& outputs,
                 const Options& options, const Context& context) {
  emulated_gemm(inputs, outputs, options, context);
}

}  // namespace tilewright::emulation
