// Both operators on a GPU, given the host's tensors.
#pragma once

#include "ops/gdn/back_end.h"
#include "support/mirror.h"

namespace tilewright::test {

inline DeltaRuleInputs mirrored(Mirror& m, const DeltaRuleInputs& in) {
  return {m(in.q),          m(in.k),
          m(in.v),          m(in.g),
          m(in.beta),       m(in.initial_state),
          m(in.cu_seqlens), m(in.state_indices),
          m(in.a_log),      m(in.dt_bias)};
}

inline BackEnd on_gpu() {
  return {[](const DeltaRuleInputs& in, const DeltaRuleOutputs& out, const auto& options) {
            Mirror m;
            const DeltaRuleOutputs outputs{m(out.o), m(out.final_state), m(out.last_states)};
            gated_delta_rule(mirrored(m, in), outputs, options, gpu_context());
            m.fetch();
          },
          [](const CausalConvInputs& in, const CausalConvOutputs& out, const auto& options) {
            Mirror m;
            const CausalConvOutputs outputs{m(out.y), m(out.final_states)};
            causal_conv1d({m(in.x), m(in.weight), m(in.bias), m(in.initial_states),
                           m(in.cu_seqlens), m(in.state_indices)},
                          outputs, options, gpu_context());
            m.fetch();
          }};
}

}  // namespace tilewright::test
