// The delta rule's entry point: validate, then run.
#include <cmath>

#include "core/writes.h"
#include "ops/gdn/cuda/entries.h"
#include "ops/gdn/problem.h"

namespace tilewright {
namespace gdn {
namespace {

constexpr int64_t kMaxHeadSize = 1 << 16;  // so that offsets within a state's strip fit an int

Checker checker_for(const DeltaRuleInputs& in) {
  return Checker("gated_delta_rule").beside("q", in.q);
}

void add_gates(const Checker& check, const DeltaRuleInputs& in, RuleProblem& problem) {
  const Dims& v = problem.v.shape;
  const Checker::Shape per_token = {{"B", v[0]}, {"T", v[1]}, {"Hv", v[2]}};
  const Checker::Shape per_head = {{"Hv", v[2]}};
  if (in.g) problem.g = check.input("g", *in.g, kFloats, per_token, LastAxis::strided);
  if (in.beta) problem.beta = check.input("beta", *in.beta, kFloats, per_token, LastAxis::strided);
  if (in.a_log)
    problem.a_log = check.input("A_log", *in.a_log, kFloats, per_head, LastAxis::strided);
  if (in.dt_bias)
    problem.dt_bias = check.input("dt_bias", *in.dt_bias, kFloats, per_head, LastAxis::strided);
  check.that(!in.a_log || in.g, "A_log needs g, got none");
  check.that(!in.dt_bias || in.a_log, "dt_bias needs A_log, got none");
  check.that(!problem.options.beta_sigmoid || in.beta, "the sigmoid of beta needs beta, got none");
}

void add_states(const Checker& check, const DeltaRuleInputs& in, const DeltaRuleOutputs& out,
                RuleProblem& problem) {
  const Axis n{"n", problem.batch.count}, heads{"Hv", problem.v.shape[2]};
  const Axis dk{"dk", problem.dk()}, dv{"dv", problem.dv()};
  Axis rows = in.state_indices ? Axis{"slots"} : n;
  if (in.initial_state) {
    problem.initial_state = check.input("initial_state", *in.initial_state, {DType::f32},
                                        {rows, heads, dk, dv}, LastAxis::strided);
    rows.size = problem.initial_state->shape[0];
  }
  if (out.final_state) {
    problem.final_state = check.output("final_state", *out.final_state, {DType::f32},
                                       {rows, heads, dk, dv}, LastAxis::strided);
    rows.size = problem.final_state->shape[0];
  }
  if (out.last_states) {
    problem.last_states = check.output("last_states", *out.last_states, {DType::f32},
                                       {n, {"K"}, heads, dk, dv}, LastAxis::strided);
  }
  if (in.state_indices) {
    check.that(in.initial_state || out.final_state, "state_indices needs a pool, got no state");
    add_pool(check, *in.state_indices, rows.size, problem.batch);
  }
}

void check_overlaps(const Checker& check, const RuleProblem& p) {
  const auto writes = [&](std::string_view name, const MutableArray& output) {
    const Writes to(check, name, output);
    to.apart_from("q", p.q);
    to.apart_from("k", p.k);
    to.apart_from("v", p.v);
    to.apart_from("g", p.g);
    to.apart_from("beta", p.beta);
    return to;
  };
  const Writes o = writes("o", p.o);
  o.apart_from("initial_state", p.initial_state);
  o.apart_from("final_state", p.final_state);
  o.apart_from("last_states", p.last_states);
  if (p.final_state)
    writes("final_state", *p.final_state).in_place_or_apart_from("initial_state", p.initial_state);
  if (p.last_states) {
    const Writes last = writes("last_states", *p.last_states);
    last.apart_from("initial_state", p.initial_state);
    last.apart_from("final_state", p.final_state);
  }
}

}  // namespace

RuleProblem validate(const DeltaRuleInputs& in, const DeltaRuleOutputs& out,
                     const DeltaRuleOptions& options) {
  const Checker check = checker_for(in);
  const Array q =
      check.input("q", in.q, kFloats, {{"B"}, {"T"}, {"Hq"}, {"dk"}}, LastAxis::strided);
  const Axis batch{"B", q.shape[0]}, tokens{"T", q.shape[1]};
  const Array k =
      check.input("k", in.k, {q.dtype}, {batch, tokens, {"Hq", q.shape[2]}, {"dk", q.shape[3]}},
                  LastAxis::strided);
  const Array v =
      check.input("v", in.v, {q.dtype}, {batch, tokens, {"Hv"}, {"dv"}}, LastAxis::strided);
  check.that(q.shape[2] > 0 && v.shape[2] % q.shape[2] == 0, "v must have a multiple of q's ",
             q.shape[2], " heads, got shape ", v.shape);
  check.that(q.shape[3] >= 1 && q.shape[3] <= kMaxHeadSize, "q must have dk in [1, ", kMaxHeadSize,
             "], got shape ", q.shape);
  check.that(v.shape[3] <= kMaxHeadSize, "v must have dv of at most ", kMaxHeadSize, ", got shape ",
             v.shape);
  RuleProblem problem{q,
                      k,
                      v,
                      check.output_like("o", out.o, v, LastAxis::strided),
                      check_batch(check, batch.size, tokens.size, in.cu_seqlens),
                      options};
  const double scale = options.scale.value_or(1 / std::sqrt(problem.dk()));
  check.that(std::isfinite(scale), "scale must be finite, got ", scale);
  problem.options.scale = scale;
  add_gates(check, in, problem);
  add_states(check, in, out, problem);
  problem.sequences = read_sequences(check, problem.batch);
  check_overlaps(check, problem);
  return problem;
}

}  // namespace gdn

void gated_delta_rule(const DeltaRuleInputs& inputs, const DeltaRuleOutputs& outputs,
                      const DeltaRuleOptions& options, const Context& context) {
  const gdn::RuleProblem problem = gdn::validate(inputs, outputs, options);
  const Checker check = gdn::checker_for(inputs);
  if (!check.on_cuda()) return gdn::run(problem, context);
  gpu::Call call(check, context);
  TILEWRIGHT_FROM_CUDA(tilewright_cuda_gated_delta_rule)(problem, call);
}

}  // namespace tilewright
