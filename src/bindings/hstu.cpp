#include "tilewright/hstu.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>

#include "bindings/arrays.h"

namespace tilewright::bindings {
namespace {

HstuInputs read_hstu_inputs(Arrays& arrays) {
  HstuInputs inputs{.q = arrays["q"],
                    .k = arrays["k"],
                    .v = arrays["v"],
                    .seq_offsets = arrays["seq_offsets"],
                    .num_targets = arrays.optional("num_targets"),
                    .attn_scale = arrays.optional("attn_scale"),
                    .rab = arrays.optional("rab"),
                    .seq_offsets_q = arrays.optional("seq_offsets_q"),
                    .seqused_q = arrays.optional("seqused_q"),
                    .seqused_k = arrays.optional("seqused_k"),
                    .num_contexts = arrays.optional("num_contexts"),
                    .func = arrays.optional("func")};
  if (arrays.has("timestamps")) {
    inputs.time_bias = {arrays["timestamps"], arrays["ts_w"], arrays["pos_w"]};
  }
  if (arrays.has("kv_cache")) {
    inputs.paged_cache = {arrays["kv_cache"], arrays["page_offsets"], arrays["page_ids"],
                          arrays["last_page_lens"]};
  }
  return inputs;
}

HstuOptions read_hstu_options(const nb::dict& given) {
  HstuOptions options;
  read_option(given, "max_seq_len", options.max_seq_len);
  read_option(given, "alpha", options.alpha);
  read_option(given, "causal", options.causal);
  read_option(given, "max_attn_len", options.max_attn_len);
  read_option(given, "contextual_seq_len", options.contextual_seq_len);
  read_option(given, "min_full_attn_seq_len", options.min_full_attn_seq_len);
  read_option(given, "target_group_size", options.target_group_size);
  read_option(given, "scaling_seqlen", options.scaling_seqlen);
  read_option(given, "max_seqlen_q", options.max_seqlen_q);
  read_option(given, "dropout_p", options.dropout_p);
  read_option(given, "dropout_seed", options.dropout_seed);
  read_option(given, "scheduler", options.scheduler);
  read_option(given, "interleave", options.tuning.interleave);
  read_option(given, "swizzle", options.tuning.swizzle);
  read_option(given, "reuse_operands", options.tuning.reuse_operands);

  std::optional<std::array<int64_t, 2>> window;
  read_option(given, "window_size", window);
  if (window) options.window_size = {(*window)[0], (*window)[1]};
  return options;
}

void attend(const nb::dict& given_arrays, const nb::dict& given_options) {
  Arrays arrays(given_arrays);
  const HstuInputs inputs = read_hstu_inputs(arrays);
  const HstuOutputs outputs{arrays["out"]};
  const HstuOptions options = read_hstu_options(given_options);
  const Context context = read_context(given_options);
  const nb::gil_scoped_release unlocked;
  hstu_attention(inputs, outputs, options, context);
}

void attend_backward(const nb::dict& given_arrays, const nb::dict& given_options) {
  Arrays arrays(given_arrays);
  const HstuBackwardInputs inputs{read_hstu_inputs(arrays), arrays["dout"]};
  const HstuGradients gradients{arrays["dq"],
                                arrays["dk"],
                                arrays["dv"],
                                arrays.optional("drab"),
                                arrays.optional("d_ts_w"),
                                arrays.optional("d_pos_w")};
  const HstuOptions options = read_hstu_options(given_options);
  const Context context = read_context(given_options);
  const nb::gil_scoped_release unlocked;
  hstu_attention_backward(inputs, gradients, options, context);
}

}  // namespace

void bind_hstu(nb::module_& module) {
  module.def("hstu_forward", attend);
  module.def("hstu_backward", attend_backward);
}

}  // namespace tilewright::bindings
