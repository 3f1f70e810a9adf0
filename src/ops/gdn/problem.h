// Calls that have passed validation.
#pragma once

#include "ops/gdn/sequences.h"
#include "tilewright/causal_conv1d.h"
#include "tilewright/gated_delta_rule.h"

namespace tilewright::gdn {

inline constexpr float kL2NormEps = 1e-6F;

struct RuleProblem {
  Array q, k, v;
  MutableArray o;
  Batch batch;
  DeltaRuleOptions options;  // with its scale set
  std::optional<Array> g = {}, beta = {}, a_log = {}, dt_bias = {}, initial_state = {};
  std::optional<MutableArray> final_state = {}, last_states = {};
  std::vector<Sequence> sequences = {};  // on the CPU

  int64_t key_heads() const { return q.shape[2]; }
  int64_t group() const { return v.shape[2] / key_heads(); }  // value heads per key head
  int dk() const { return static_cast<int>(q.shape[3]); }
  int dv() const { return static_cast<int>(v.shape[3]); }
  int64_t kept_states() const { return last_states ? last_states->shape[1] : 0; }
};

struct ConvProblem {
  Array x, weight;
  MutableArray y;
  Batch batch;
  CausalConvOptions options;
  std::optional<Array> bias = {}, initial_states = {};
  std::optional<MutableArray> final_states = {};
  std::vector<Sequence> sequences = {};  // on the CPU

  int64_t channels() const { return x.shape[1]; }
  int width() const { return static_cast<int>(weight.shape[1]); }
};

RuleProblem validate(const DeltaRuleInputs& in, const DeltaRuleOutputs& out,
                     const DeltaRuleOptions& options);
ConvProblem validate(const CausalConvInputs& in, const CausalConvOutputs& out,
                     const CausalConvOptions& options);

void run(const RuleProblem& problem, const Context& context);
void run(const ConvProblem& problem, const Context& context);

}  // namespace tilewright::gdn
