#include <nanobind/stl/optional.h>

#include "bindings/arrays.h"
#include "tilewright/causal_conv1d.h"
#include "tilewright/gated_delta_rule.h"

namespace tilewright::bindings {
namespace {

// Both take their arguments by position: a decode step lasts some microseconds.
void delta_rule(const AnyArray& q, const AnyArray& k, const AnyArray& v, const MaybeArray& g,
                const MaybeArray& beta, const MaybeArray& a_log, const MaybeArray& dt_bias,
                const MaybeArray& cu_seqlens, const MaybeArray& state_indices,
                const MaybeArray& initial_state, const AnyArray& o, const AnyArray& final_state,
                const MaybeArray& last_states, std::optional<double> scale, bool l2norm,
                bool beta_sigmoid, bool allow_neg_eigval, int threads, std::uintptr_t stream) {
  const DeltaRuleInputs inputs{.q = view_of("q", q),
                               .k = view_of("k", k),
                               .v = view_of("v", v),
                               .g = view_of("g", g),
                               .beta = view_of("beta", beta),
                               .initial_state = view_of("initial_state", initial_state),
                               .cu_seqlens = view_of("cu_seqlens", cu_seqlens),
                               .state_indices = view_of("state_indices", state_indices),
                               .a_log = view_of("A_log", a_log),
                               .dt_bias = view_of("dt_bias", dt_bias)};
  const DeltaRuleOutputs outputs{view_of("o", o), view_of("final_state", final_state),
                                 view_of("last_states", last_states)};
  const nb::gil_scoped_release unlocked;
  prefer_huge_pages(outputs.o);
  gated_delta_rule(inputs, outputs, {scale, l2norm, beta_sigmoid, allow_neg_eigval},
                   context_of(threads, stream));
}

void conv(const AnyArray& x, const AnyArray& weight, const MaybeArray& bias,
          const MaybeArray& cu_seqlens, const MaybeArray& state_indices,
          const MaybeArray& initial_states, const AnyArray& y, const AnyArray& final_states,
          bool silu, int threads, std::uintptr_t stream) {
  const CausalConvInputs inputs{.x = view_of("x", x),
                                .weight = view_of("weight", weight),
                                .bias = view_of("bias", bias),
                                .initial_states = view_of("initial_states", initial_states),
                                .cu_seqlens = view_of("cu_seqlens", cu_seqlens),
                                .state_indices = view_of("state_indices", state_indices)};
  const CausalConvOutputs outputs{view_of("y", y), view_of("final_states", final_states)};
  const nb::gil_scoped_release unlocked;
  prefer_huge_pages(outputs.y);
  causal_conv1d(inputs, outputs, {silu}, context_of(threads, stream));
}

}  // namespace

void bind_gdn(nb::module_& module) {
  module.def("gated_delta_rule", delta_rule);
  module.def("causal_conv1d", conv);
}

}  // namespace tilewright::bindings
