#include "tilewright/moe.h"

#include "bindings/arrays.h"

namespace tilewright::bindings {
namespace {

MoE make_layer(const nb::dict& given_arrays, const nb::dict& given) {
  Arrays arrays(given_arrays);
  const MoeWeights weights{.w_router = arrays.optional("w_router"),
                           .w_gate = arrays["w_gate"],
                           .w_up = arrays["w_up"],
                           .w_down = arrays["w_down"],
                           .bias = arrays.optional("bias"),
                           .s_gate = arrays.optional("s_gate"),
                           .s_up = arrays.optional("s_up"),
                           .s_down = arrays.optional("s_down"),
                           .sh_gate = arrays.optional("sh_gate"),
                           .sh_up = arrays.optional("sh_up"),
                           .sh_down = arrays.optional("sh_down"),
                           .sh_s_gate = arrays.optional("sh_s_gate"),
                           .sh_s_up = arrays.optional("sh_s_up"),
                           .sh_s_down = arrays.optional("sh_s_down"),
                           .sh_gate_vec = arrays.optional("sh_gate_vec"),
                           .z_gate = arrays.optional("z_gate"),
                           .z_up = arrays.optional("z_up"),
                           .z_down = arrays.optional("z_down")};
  MoeOptions options;
  read_option(given, "top_k", options.top_k);
  read_option(given, "activation", options.activation);
  read_option(given, "scoring", options.scoring);
  read_option(given, "n_group", options.n_group);
  read_option(given, "topk_group", options.topk_group);
  read_option(given, "norm_topk_prob", options.norm_topk_prob);
  read_option(given, "routed_scaling_factor", options.routed_scaling_factor);
  read_option(given, "residual", options.residual);
  read_option(given, "group_size", options.group_size);
  if (given.contains("precision")) read_option(given, "precision", options.precision.emplace());
  const Context context = read_context(given);
  const nb::gil_scoped_release unlocked;
  return {weights, options, context};
}

// The calls take their arrays by position: the smallest layers run in a few microseconds.
void moe_forward(const MoE& layer, const AnyArray& x, const AnyArray& y, int threads) {
  const nb::gil_scoped_release unlocked;
  layer.forward(view_of("x", x), view_of("y", y), {threads});
}

void route(const MoE& layer, const AnyArray& x, const AnyArray& ids, const AnyArray& weights,
           int threads) {
  const nb::gil_scoped_release unlocked;
  layer.route(view_of("x", x), view_of("ids", ids), view_of("weights", weights), {threads});
}

void experts(const MoE& layer, const AnyArray& x, const AnyArray& ids, const AnyArray& weights,
             const AnyArray& y, int threads) {
  const nb::gil_scoped_release unlocked;
  layer.experts(view_of("x", x), view_of("ids", ids), view_of("weights", weights), view_of("y", y),
                {threads});
}

void unpack(const MoE& layer, const nb::dict& given_arrays, const nb::dict& given_options) {
  Arrays arrays(given_arrays);
  const Tensor gate = arrays["w_gate"], up = arrays["w_up"], down = arrays["w_down"];
  const Context context = read_context(given_options);
  const nb::gil_scoped_release unlocked;
  layer.unpack(gate, up, down, context);
}

void quantize(const nb::dict& given_arrays, const nb::dict& given_options) {
  Arrays arrays(given_arrays);
  const QuantizeInputs inputs{arrays["w"]};
  const QuantizeOutputs outputs{arrays["q"], arrays["scales"]};
  const Context context = read_context(given_options);
  const nb::gil_scoped_release unlocked;
  quantize_int8(inputs, outputs, context);
}

}  // namespace

void bind_moe(nb::module_& module) {
  nb::class_<MoE>(module, "PackedMoE")
      .def("forward", moe_forward)
      .def("route", route)
      .def("experts", experts)
      .def("unpack", unpack)
      .def("packed_bytes", &MoE::packed_bytes);
  module.def("pack_moe", make_layer);
  module.def("quantize_int8", quantize);
}

}  // namespace tilewright::bindings
