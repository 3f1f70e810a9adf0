// The convolution's entry point: validate, then run.
#include "core/writes.h"
#include "ops/gdn/cuda/entries.h"
#include "ops/gdn/problem.h"

namespace tilewright {
namespace gdn {
namespace {

constexpr int64_t kMaxWidth = 1024;  // of the window and the state; models use 2 to 4

Checker checker_for(const CausalConvInputs& in) {
  return Checker("causal_conv1d").beside("x", in.x);
}

void add_states(const Checker& check, const CausalConvInputs& in, const CausalConvOutputs& out,
                ConvProblem& problem) {
  Axis rows = in.state_indices ? Axis{"slots"} : Axis{"n", problem.batch.count};
  Axis kept{"S"};
  const Axis channels{"C", problem.channels()};
  const auto adopt = [&](std::string_view name, const Dims& shape) {
    check.that(shape[2] >= problem.width() - 1 && shape[2] <= kMaxWidth, name,
               " must hold from W - 1 = ", problem.width() - 1, " to ", kMaxWidth,
               " inputs, got shape ", shape);
    rows.size = shape[0];
    kept.size = shape[2];
  };
  if (in.initial_states) {
    problem.initial_states = check.input("initial_states", *in.initial_states, {problem.x.dtype},
                                         {rows, channels, kept}, LastAxis::strided);
    adopt("initial_states", problem.initial_states->shape);
  }
  if (out.final_states) {
    problem.final_states = check.output("final_states", *out.final_states, {problem.x.dtype},
                                        {rows, channels, kept}, LastAxis::strided);
    adopt("final_states", problem.final_states->shape);
  }
  if (in.state_indices) {
    check.that(in.initial_states || out.final_states, "state_indices needs a pool, got no states");
    add_pool(check, *in.state_indices, rows.size, problem.batch);
  }
}

void check_overlaps(const Checker& check, const ConvProblem& p) {
  const Writes y(check, "y", p.y);
  y.apart_from("x", p.x);
  y.apart_from("initial_states", p.initial_states);
  y.apart_from("final_states", p.final_states);
  if (!p.final_states) return;
  const Writes states(check, "final_states", *p.final_states);
  states.apart_from("x", p.x);
  states.in_place_or_apart_from("initial_states", p.initial_states);
}

}  // namespace

ConvProblem validate(const CausalConvInputs& in, const CausalConvOutputs& out,
                     const CausalConvOptions& options) {
  const Checker check = checker_for(in);
  const Array x = check.input("x", in.x, kFloats, {{"B"}, {"C"}, {"T"}}, LastAxis::strided);
  const Axis channels{"C", x.shape[1]};
  const Array weight =
      check.input("weight", in.weight, kFloats, {channels, {"W"}}, LastAxis::strided);
  check.that(weight.shape[1] >= 1 && weight.shape[1] <= kMaxWidth, "weight must have W in [1, ",
             kMaxWidth, "], got shape ", weight.shape);
  ConvProblem problem{x, weight, check.output_like("y", out.y, x, LastAxis::strided),
                      check_batch(check, x.shape[0], x.shape[2], in.cu_seqlens), options};
  if (in.bias) problem.bias = check.input("bias", *in.bias, kFloats, {channels}, LastAxis::strided);
  add_states(check, in, out, problem);
  problem.sequences = read_sequences(check, problem.batch);
  check_overlaps(check, problem);
  return problem;
}

}  // namespace gdn

void causal_conv1d(const CausalConvInputs& inputs, const CausalConvOutputs& outputs,
                   const CausalConvOptions& options, const Context& context) {
  const gdn::ConvProblem problem = gdn::validate(inputs, outputs, options);
  const Checker check = gdn::checker_for(inputs);
  if (!check.on_cuda()) return gdn::run(problem, context);
  gpu::Call call(check, context);
  TILEWRIGHT_FROM_CUDA(tilewright_cuda_causal_conv1d)(problem, call);
}

}  // namespace tilewright
