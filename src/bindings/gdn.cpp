#include <nanobind/stl/optional.h>

#include "bindings/arrays.h"
#include "tilewright/causal_conv1d.h"
#include "tilewright/gated_delta_rule.h"

namespace tilewright::bindings {
namespace {

void delta_rule(const nb::dict& given_arrays, const nb::dict& given) {
  Arrays arrays(given_arrays);
  const DeltaRuleInputs inputs{.q = arrays["q"],
                               .k = arrays["k"],
                               .v = arrays["v"],
                               .g = arrays.optional("g"),
                               .beta = arrays.optional("beta"),
                               .initial_state = arrays.optional("initial_state"),
                               .cu_seqlens = arrays.optional("cu_seqlens"),
                               .state_indices = arrays.optional("state_indices"),
                               .a_log = arrays.optional("A_log"),
                               .dt_bias = arrays.optional("dt_bias")};
  const DeltaRuleOutputs outputs{arrays["o"], arrays.optional("final_state"),
                                 arrays.optional("last_states")};
  DeltaRuleOptions options;
  read_option(given, "scale", options.scale);
  read_option(given, "l2norm", options.l2norm);
  read_option(given, "beta_sigmoid", options.beta_sigmoid);
  read_option(given, "allow_neg_eigval", options.allow_neg_eigval);
  const Context context = read_context(given);
  const nb::gil_scoped_release unlocked;
  gated_delta_rule(inputs, outputs, options, context);
}

void conv(const nb::dict& given_arrays, const nb::dict& given) {
  Arrays arrays(given_arrays);
  const CausalConvInputs inputs{.x = arrays["x"],
                                .weight = arrays["weight"],
                                .bias = arrays.optional("bias"),
                                .initial_states = arrays.optional("initial_states"),
                                .cu_seqlens = arrays.optional("cu_seqlens"),
                                .state_indices = arrays.optional("state_indices")};
  const CausalConvOutputs outputs{arrays["y"], arrays.optional("final_states")};
  CausalConvOptions options;
  read_option(given, "silu", options.silu);
  const Context context = read_context(given);
  const nb::gil_scoped_release unlocked;
  causal_conv1d(inputs, outputs, options, context);
}

}  // namespace

void bind_gdn(nb::module_& module) {
  module.def("gated_delta_rule", delta_rule);
  module.def("causal_conv1d", conv);
}

}  // namespace tilewright::bindings
