// The entry points: validate, then run.
#include "tilewright/rmsnorm.h"

#include <cmath>
#include <limits>

#include "core/check.h"
#include "core/writes.h"
#include "ops/rmsnorm/ascend/driver.h"
#include "ops/rmsnorm/cuda/entries.h"
#include "ops/rmsnorm/problem.h"

namespace tilewright {
namespace norm {
namespace {

// The stages count a row's bytes in an int.
constexpr int64_t kMaxWidth = 1 << 28;

// Errors name the function that Python's users have called.
Checker checker_for(const RmsNormInputs& inputs, Accelerators accelerators) {
  return Checker(inputs.residual ? "add_rmsnorm" : "rmsnorm").beside("x", inputs.x, accelerators);
}

Problem validate(const Checker& check, const RmsNormInputs& in, const RmsNormOptions& options) {
  const Dims& shape = in.x.shape;
  Problem problem{check.input_shaped("x", in.x, kFloats, shape), {}, {}, {}, options};
  const int64_t width = shape.size() > 0 ? shape[shape.size() - 1] : 0;
  check.that(width >= 1 && width <= kMaxWidth, "x must have shape [..., H] with H in [1, ",
             kMaxWidth, "], got ", shape);
  check.that(!in.residual || !in.gate, "residual and gate must not both be given, got both");
  if (in.residual) {
    problem.residual = check.input_shaped("residual", *in.residual, {in.x.dtype}, shape);
  }
  if (in.weight) problem.weight = check.input("weight", *in.weight, kFloats, {{"H", width}});
  if (in.gate) problem.gate = check.input_shaped("gate", *in.gate, kFloats, shape);

  constexpr double kLargest = std::numeric_limits<float>::max();
  check.that(options.eps >= 0 && options.eps <= kLargest,
             "eps must be finite and not negative, got ", options.eps);
  check.that(std::fabs(options.weight_offset) <= kLargest, "weight_offset must be finite, got ",
             options.weight_offset);
  check.that(options.rounding <= RmsNormRounding::llama, "rounding must be fused or llama, got ",
             static_cast<int>(options.rounding));
  return problem;
}

Outputs validate(const Checker& check, const Problem& problem, const RmsNormOutputs& out) {
  check.that(out.residual_out.has_value() == problem.residual.has_value(),
             "residual and residual_out must be given together, got only one");
  Outputs outputs{check.output_like("y", out.y, problem.x), {}};
  const Writes y(check, "y", outputs.y);
  y.in_place_or_apart_from("x", problem.x);
  y.in_place_or_apart_from("residual", problem.residual);
  y.in_place_or_apart_from("gate", problem.gate);
  y.apart_from("weight", problem.weight);
  if (!out.residual_out) return outputs;

  outputs.residual_out = check.output_like("residual_out", *out.residual_out, problem.x);
  const Writes sum(check, "residual_out", *outputs.residual_out);
  sum.in_place_or_apart_from("x", problem.x);
  sum.in_place_or_apart_from("residual", problem.residual);
  sum.apart_from("weight", problem.weight);
  sum.apart_from("y", outputs.y);
  return outputs;
}

Gradients validate(const Checker& check, const Problem& problem, const RmsNormBackwardInputs& in,
                   const RmsNormGradients& out) {
  const Array& x = problem.x;
  Gradients all{check.input_shaped("dy", in.dy, {x.dtype}, x.shape), {}, {}, {}, {}};
  if (in.dresidual_out) {
    all.dresidual_out = check.input_shaped("dresidual_out", *in.dresidual_out, {x.dtype}, x.shape);
  }
  const auto gradient = [&](std::string_view name, const Tensor& tensor,
                            const std::optional<Array>& input) {
    check.that(input.has_value(), name, " must be absent, as its input is, got a tensor");
    const MutableArray array = check.output_like(name, tensor, *input);
    const Writes writes(check, name, array);
    writes.apart_from("x", x);
    writes.apart_from("residual", problem.residual);
    writes.apart_from("weight", problem.weight);
    writes.apart_from("gate", problem.gate);
    writes.apart_from("dy", all.dy);
    writes.apart_from("dresidual_out", all.dresidual_out);
    writes.apart_from("dx", all.dx);
    writes.apart_from("dweight", all.dweight);
    return array;
  };
  if (out.dx) all.dx = gradient("dx", *out.dx, x);
  if (out.dweight) all.dweight = gradient("dweight", *out.dweight, problem.weight);
  if (out.dgate) all.dgate = gradient("dgate", *out.dgate, problem.gate);
  return all;
}

}  // namespace
}  // namespace norm

void rmsnorm(const RmsNormInputs& inputs, const RmsNormOutputs& outputs,
             const RmsNormOptions& options, const Context& context) {
  using namespace norm;
  const Checker check = checker_for(inputs, Accelerators::cuda_and_ascend);
  const Problem problem = validate(check, inputs, options);
  const Outputs out = validate(check, problem, outputs);
  if (check.on_cpu()) return run_forward(problem, out, context);
  if (check.on_ascend()) return npu::run_forward(check, problem, out, context);
  gpu::Call call(check, context);
  TILEWRIGHT_FROM_CUDA(tilewright_cuda_rmsnorm)(problem, out, call);
}

void rmsnorm_backward(const RmsNormBackwardInputs& inputs, const RmsNormGradients& gradients,
                      const RmsNormOptions& options, const Context& context) {
  using namespace norm;
  const Checker check = checker_for(inputs.forward, Accelerators::cuda);
  const Problem problem = validate(check, inputs.forward, options);
  const Gradients d = validate(check, problem, inputs, gradients);
  if (check.on_cpu()) return run_backward(problem, d, context);
  gpu::Call call(check, context);
  TILEWRIGHT_FROM_CUDA(tilewright_cuda_rmsnorm_backward)(problem, d, call);
}

}  // namespace tilewright
