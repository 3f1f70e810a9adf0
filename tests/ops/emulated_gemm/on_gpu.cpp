// The suites' target (case.h) in the GPU's test programs.
#include "ops/emulated_gemm/case.h"
#include "support/mirror.h"

namespace tilewright::emulation {

std::vector<Target> targets() { return {std::nullopt}; }

Context context_for(Target /*target*/, int /*threads*/) { return test::gpu_context(); }

// A context without a stream asks for the CPU's result, to compare with.
void multiply_on(const EmulatedGemmInputs& inputs, const EmulatedGemmOutputs& outputs,
                 const Options& options, const Context& context) {
  if (context.stream == nullptr) return emulated_gemm(inputs, outputs, options, context);
  test::Mirror on_gpu;
  emulated_gemm({on_gpu(inputs.a), on_gpu(inputs.b)}, {on_gpu(outputs.c), outputs.info}, options,
                context);
  on_gpu.fetch();
}

}  // namespace tilewright::emulation
