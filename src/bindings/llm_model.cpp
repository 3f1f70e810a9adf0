// Putting a language model together, a block at a time, so that Python need hold only one tensor.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/linear.h"
#include "core/cpu.h"
#include "gpu/call.h"
#include "llm/model.h"

namespace tilewright::bindings {
namespace {

using namespace llm;
using namespace nb::literals;
using Floats = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
using Linears = std::vector<Linear>;

constexpr Checker kModelCheck("model");

std::vector<float> copy_of(const Floats& floats) {
  return {floats.data(), floats.data() + floats.size()};
}

Activation activation_numbered(int number) {
  return number == 0 ? Activation::silu : Activation::gelu_tanh;
}

// What the blocks of one model share.
struct Builder {
  Builder(int stream_width, int of_precision, int device)
      : width(stream_width),
        precision(Precision(of_precision)),
        layout{precision == Precision::fp32 ? DType::f32 : DType::bf16, isa_for({}),
               device_numbered(device)} {
    kModelCheck.that(precision != Precision::fp32 || !is_gpu(layout.device),
                     "precision must be a16 or a8 on a GPU, got fp32");
  }

  Linear pack(const nb::dict& given_arrays, const nb::dict& options) const {
    Arrays arrays(given_arrays);
    const linear::Weights weights = read_weights(arrays, options);
    Linear::Home home = Linear::Home::device;
    read_option(options, "home", home);
    const Context context = read_context(options);
    const nb::gil_scoped_release unlocked;
    return {weights, precision, layout.device, home, context};
  }

  Linear blank(std::string_view dtype, int outputs, int inputs, int group_size,
               std::string_view scale_type, bool has_zeros, bool has_bias, bool has_groups) const {
    return {linear::Format{dtype_named(dtype), outputs, inputs, std::min(group_size, inputs),
                           dtype_named(scale_type), has_zeros, has_bias, has_groups ? inputs : 0},
            nullptr, layout.device};
  }

  int key_value_cache(int heads, int key_dim, int value_dim, int window) {
    kModelCheck.that(heads > 0 && key_dim > 0 && value_dim > 0 && window >= 0,
                     "a cache must have positive sizes, got ", heads, " heads of ", key_dim);
    slots.push_back(layout.add_key_values(heads, key_dim, value_dim, window));
    return static_cast<int>(slots.size()) - 1;
  }

  int width;
  Precision precision;
  CacheLayout layout;
  std::vector<KeyValueSlot> slots;
  std::optional<LayerInputs> layer_inputs;
};

void bind_feed_forward(nb::class_<Builder>& builder) {
  builder
      .def(
          "mlp",
          [](Builder&, Linears gate_up, Linear down, int activation, std::optional<Linear> gate) {
            return make_mlp({std::move(gate_up), std::move(down), activation_numbered(activation),
                             std::move(gate)});
          },
          "gate_up"_a, "down"_a, "activation"_a, "gate"_a.none())
      .def(
          "experts",
          [](Builder& self, const MoE& moe, int top_k, NormPtr router_norm, NormPtr input_norm,
             const std::optional<Floats>& scales) {
            return make_experts(self.width,
                                {moe, top_k, std::move(router_norm), std::move(input_norm),
                                 scales ? copy_of(*scales) : std::vector<float>{}});
          },
          "moe"_a, "top_k"_a, "router_norm"_a.none(), "input_norm"_a.none(),
          "expert_scales"_a.none())
      .def(
          "layer_input",
          [](Builder&, int index, Linear gate, Linear out, int activation) {
            return make_layer_input(
                {index, std::move(gate), std::move(out), activation_numbered(activation)});
          },
          "index"_a, "gate"_a, "out"_a, "activation"_a);
}

void bind_mixers(nb::class_<Builder>& builder) {
  builder
      .def("key_value_cache", &Builder::key_value_cache, "heads"_a, "key_dim"_a, "value_dim"_a,
           "window"_a)
      .def(
          "attention_bytes",
          [](const Builder& self, size_t cache, int heads, int rows) {
            return attention::gpu_scratch_bytes(self.slots.at(cache).layer, heads, rows);
          },
          "cache"_a, "heads"_a, "rows"_a)
      .def(
          "attention",
          [](Builder& self, const Linears& projections, const Linear& out, size_t cache, int heads,
             float scale, const RopePtr& rope, const NormPtr& q_norm, const NormPtr& k_norm,
             const NormPtr& v_norm, bool has_keys, bool has_values, bool gated) {
            return make_attention({projections, out, self.slots.at(cache), heads, scale, rope,
                                   q_norm, k_norm, v_norm, has_keys, has_values, gated});
          },
          "projections"_a, "out"_a, "cache"_a, "heads"_a, "scale"_a, "rope"_a, "q_norm"_a.none(),
          "k_norm"_a.none(), "v_norm"_a.none(), "has_keys"_a, "has_values"_a, "gated"_a)
      .def(
          "latent_attention",
          [](Builder& self, const Linears& projections, const NormPtr& q_norm,
             const std::optional<Linear>& q_up, const NormPtr& latent_norm, const Linears& key_up,
             const Linears& value_up, const Linear& out, float scale, const RopePtr& rope) {
            return make_latent_attention(self.layout, {projections, q_norm, q_up, latent_norm,
                                                       key_up, value_up, out, scale, rope});
          },
          "projections"_a, "q_norm"_a.none(), "q_up"_a.none(), "latent_norm"_a, "key_up"_a,
          "value_up"_a, "out"_a, "scale"_a, "rope"_a)
      .def(
          "delta_net",
          [](Builder& self, const Linears& projections, const Floats& conv, const Floats& a_log,
             const Floats& dt_bias, const NormPtr& norm, const Linear& out, int key_heads,
             int key_dim) {
            return make_delta_net(self.layout, {projections, copy_of(conv), copy_of(a_log),
                                                copy_of(dt_bias), norm, out, key_heads, key_dim});
          },
          "projections"_a, "conv"_a, "a_log"_a, "dt_bias"_a, "norm"_a, "out"_a, "key_heads"_a,
          "key_dim"_a);
}

void bind_builder(nb::module_& module) {
  nb::class_<Builder> builder(module, "ModelBuilder");
  builder.def(nb::init<int, int, int>(), "width"_a, "precision"_a, "device"_a)
      .def("linear", &Builder::pack)
      .def("blank_linear", &Builder::blank, "dtype"_a, "outputs"_a, "inputs"_a, "group_size"_a = 0,
           "scale_type"_a = "float32", "has_zeros"_a = false, "has_bias"_a = false,
           "has_groups"_a = false)
      .def(
          "chain", [](Builder&, std::vector<BlockPtr> all) { return make_chain(std::move(all)); },
          "blocks"_a)
      .def(
          "sum", [](Builder&, std::vector<BlockPtr> all) { return make_sum(std::move(all)); },
          "blocks"_a)
      .def(
          "residual",
          [](Builder&, const BlockPtr& branch, float scale) {
            return make_residual(branch, scale);
          },
          "branch"_a, "scale"_a)
      .def(
          "set_layer_inputs",
          [](Builder& self, const EmbeddingPtr& table, const Linear& projection,
             const NormPtr& norm) { self.layer_inputs = {table, projection, norm}; },
          "table"_a, "projection"_a, "norm"_a)
      .def(
          "finish",
          [](Builder& self, const EmbeddingPtr& embedding, const std::vector<BlockPtr>& layers,
             const std::vector<std::pair<BlockPtr, Linears>>& streamed, const NormPtr& norm,
             const Linear& head, float soft_cap) {
            std::vector<StreamedLayer> last;
            last.reserve(streamed.size());
            for (const auto& [block, linears] : streamed) last.push_back({block, linears});
            return Model({self.layout,
                          {embedding, self.layer_inputs},
                          layers.empty() ? nullptr : make_chain(layers),
                          norm,
                          head,
                          soft_cap,
                          std::move(last)});
          },
          "embedding"_a, "layers"_a, "streamed"_a, "norm"_a, "head"_a, "softcap"_a);
  builder.def("layout", [](const Builder& self) { return self.layout; })
      .def(
          "inputs",
          [](const Builder& self, const EmbeddingPtr& embedding) {
            return Inputs(embedding, self.layer_inputs);
          },
          "embedding"_a);
  bind_feed_forward(builder);
  bind_mixers(builder);
}

}  // namespace

void bind_llm_model(nb::module_& module) {
  const nb::class_<Block> block(module, "Block");
  const nb::class_<CacheLayout> layout(module, "CacheLayout");
  const nb::class_<Inputs> inputs(module, "Inputs");
  nb::class_<Linear>(module, "ModelLinear")
      .def("packed_bytes", &Linear::packed_bytes)
      .def("borrowed_bytes",
           [](const Linear& self, int rows) { return linear::scratch_bytes(self.format(), rows); });
  nb::class_<Norm, Block>(module, "Norm")
      .def(
          "__init__",
          [](Norm* self, const Floats& factors, float eps, int device) {
            new (self) Norm(copy_of(factors), eps, device_numbered(device));
          },
          "factors"_a, "eps"_a, "device"_a);
  nb::class_<Rope>(module, "Rope")
      .def(
          "__init__",
          [](Rope* self, const Floats& frequencies, int width, bool interleaved, float magnitude) {
            new (self) Rope(copy_of(frequencies), width, interleaved, magnitude);
          },
          "frequencies"_a, "width"_a, "interleaved"_a, "magnitude"_a);
  nb::class_<Embedding>(module, "Embedding")
      .def(
          "__init__",
          [](Embedding* self, const AnyArray& table, float scale) {
            new (self) Embedding(view_of("table", table), scale);
          },
          "table"_a, "scale"_a, nb::keep_alive<1, 2>());
  nb::class_<Model>(module, "Model")
      .def_prop_ro("vocabulary", &Model::vocabulary)
      .def("scratch_bytes", &Model::scratch_bytes, "chunk_tokens"_a)
      .def(
          "cache_bytes",
          [](const Model& model, int64_t tokens, int chunk_tokens) {
            return model.layout().bytes_for(tokens, chunk_tokens);
          },
          "tokens"_a, "chunk_tokens"_a);
  module.def("free_gpu_bytes", [](int device) {
    return gpu::Call(checker_on(device_numbered(device)), {}).runtime().free_bytes();
  });
  bind_builder(module);
}

}  // namespace tilewright::bindings
