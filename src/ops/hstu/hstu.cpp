// The entry points: validate, plan, run.
#include "tilewright/hstu.h"

#include "ops/hstu/ascend/driver.h"
#include "ops/hstu/cpu/passes.h"
#include "ops/hstu/cuda/entry.h"

namespace tilewright {
namespace {

hstu::PlanRequest request_for(const hstu::Problem& problem, const HstuOptions& options,
                              const hstu::Backend& backend, const Context& context) {
  return {hstu::Machine::of(this_cpu()), size_of(backend.kernel.operand()),
          threads_for(context, hstu::dense_flops(problem)), options.scheduler, options.tuning};
}

}  // namespace

void hstu_attention(const HstuInputs& inputs, const HstuOutputs& outputs,
                    const HstuOptions& options, const Context& context) {
  const hstu::Problem problem = hstu::validate(inputs, options);
  const MutableArray out = hstu::validate(problem, outputs);
  if (problem.check.on_cuda()) {
    gpu::Call call(problem.check, context);
    return TILEWRIGHT_FROM_CUDA(tilewright_cuda_hstu)(problem, out, options.scheduler, call);
  }
  if (problem.check.on_ascend()) return hstu::npu::run_forward(problem, out, options, context);
  const hstu::Backend backend(problem.q.dtype, isa_for(context));
  const hstu::PlanRequest request = request_for(problem, options, backend, context);
  hstu::run_forward(problem, out, hstu::plan_forward(problem, request), backend, request.workers,
                    context);
}

void hstu_attention_backward(const HstuBackwardInputs& inputs, const HstuGradients& gradients,
                             const HstuOptions& options, const Context& context) {
  const hstu::Problem problem = hstu::validate(inputs.forward, options);
  const hstu::Gradients out = hstu::validate(problem, inputs.dout, gradients);
  if (problem.check.on_cuda()) {
    gpu::Call call(problem.check, context);
    return TILEWRIGHT_FROM_CUDA(tilewright_cuda_hstu_backward)(problem, out, options.scheduler,
                                                               call);
  }
  if (problem.check.on_ascend()) return hstu::npu::run_backward(problem, out, options, context);
  const hstu::Backend backend(problem.q.dtype, isa_for(context));
  const hstu::PlanRequest request = request_for(problem, options, backend, context);
  const hstu::SharedSums sums{out.drab && out.drab->shape[1] < problem.heads, out.has_time()};
  hstu::run_backward(problem, out, hstu::plan_backward(problem, request, sums), backend,
                     request.workers, context);
}

}  // namespace tilewright
