#include "ops/gdn/cpu/backend.h"

#include <algorithm>
#include <cmath>

#include "core/dispatch.h"

namespace tilewright::gdn {
namespace {

void read_column(const std::optional<Array>& gate, Tokens tokens, int64_t head, float if_absent,
                 float* to) {
  if (!gate) return void(std::fill_n(to, tokens.count, if_absent));
  const std::byte* first = gate->at(tokens.batch, tokens.first, head);
  for (int i = 0; i < tokens.count; ++i)
    to[i] = static_cast<float>(read_real(first, gate->dtype, i * gate->strides[1]));
}

// Above 20, f32 cannot tell it from x.
float softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }

}  // namespace

Backend::Backend(const RuleProblem& call, const Plan& cut, Isa isa)
    : problem(call),
      plan(cut),
      kernel(call.dk() < kMinHalfDepth ? DType::f32 : call.q.dtype, isa),
      mover(isa),
      stages(table_for_bf16<RuleStages>(isa)) {}

void Backend::read_factors(matrix::Source k, matrix::Source q, int count, Scalars& scalars) const {
  const auto scale = static_cast<float>(*problem.options.scale);
  if (problem.options.l2norm) {
    stages.inverse_lengths(k, count, problem.dk(), kL2NormEps, 1, scalars.key);
    stages.inverse_lengths(q, count, problem.dk(), kL2NormEps, scale, scalars.query);
  } else {
    std::fill_n(scalars.key, count, 1.0F);
    std::fill_n(scalars.query, count, scale);
  }
}

// With libm's exp: a decay's error compounds over every later token, and g = 0 must give exactly 1.
void Backend::read_gates(Tokens tokens, int64_t head, Scalars& scalars) const {
  const std::span decays(scalars.decay, tokens.count), betas(scalars.beta, tokens.count);
  read_column(problem.g, tokens, head, 0, scalars.decay);
  read_column(problem.beta, tokens, head, 1, scalars.beta);
  if (problem.a_log) {
    const float rate = std::exp(static_cast<float>(problem.a_log->real(head)));
    const auto bias = static_cast<float>(problem.dt_bias ? problem.dt_bias->real(head) : 0);
    for (float& g : decays) g = -rate * softplus(g + bias);
  }
  for (float& g : decays) g = std::exp(g);
  if (problem.options.beta_sigmoid) {
    const float top = problem.options.allow_neg_eigval ? 2 : 1;
    for (float& beta : betas) beta = top / (1 + std::exp(-beta));
  }
}

}  // namespace tilewright::gdn
