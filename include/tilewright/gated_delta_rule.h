// The linear attention of Gated DeltaNet. Each sequence and value head has a state S [dk, dv], and
// for each token in order:
//
//   S = exp(g) S;   S += k^T beta (v - k S);   o = scale q S
//
// Value head h uses q/k head h / (Hv / Hq). Every tensor may have any strides. q, k, v and o share
// one of f32, bf16 and f16, and each gate is any of those. States are f32.
#pragma once

#include <optional>

#include "tilewright/context.h"
#include "tilewright/error.h"
#include "tilewright/tensor.h"

namespace tilewright {

struct DeltaRuleInputs {
  ConstTensor q;                                  // [B, T, Hq, dk]
  ConstTensor k;                                  // [B, T, Hq, dk]
  ConstTensor v;                                  // [B, T, Hv, dv]
  std::optional<ConstTensor> g;                   // [B, T, Hv], or 0; -inf wipes the state
  std::optional<ConstTensor> beta;                // [B, T, Hv], or 1
  std::optional<ConstTensor> initial_state = {};  // [n, Hv, dk, dv], or 0
  // [n + 1] offsets that cut the T tokens into n sequences; B must be 1. Without it, n is B.
  std::optional<ConstTensor> cu_seqlens = {};
  // [n], all different: each sequence's row of the two states, which may then have any number.
  std::optional<ConstTensor> state_indices = {};
  // [Hv] each. With a_log, g stands for -exp(a_log) softplus(g + dt_bias).
  std::optional<ConstTensor> a_log = {};
  std::optional<ConstTensor> dt_bias = {};
};

// None may overlap an input or another output, except that final_state may be initial_state.
struct DeltaRuleOutputs {
  Tensor o;                                // [B, T, Hv, dv]
  std::optional<Tensor> final_state = {};  // [n, Hv, dk, dv]
  // [n, K, Hv, dk, dv]: the state after each of the last K tokens, the oldest first. Entries from
  // before a sequence's start hold its initial state.
  std::optional<Tensor> last_states = {};
};

struct DeltaRuleOptions {
  std::optional<double> scale = {};  // 1 / sqrt(dk) by default
  bool l2norm = false;               // each row u of q and k stands for u / sqrt(u . u + 1e-6)
  bool beta_sigmoid = false;         // beta stands for sigmoid(beta),
  bool allow_neg_eigval = false;     // or with this too, for twice that
};

void gated_delta_rule(const DeltaRuleInputs& inputs, const DeltaRuleOutputs& outputs,
                      const DeltaRuleOptions& options = {}, const Context& context = {});

}  // namespace tilewright
