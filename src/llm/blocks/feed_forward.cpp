// The blocks that look at no other token.
#include <algorithm>

#include "llm/blocks.h"
#include "llm/cpu/rows.h"

namespace tilewright::llm {
namespace {

Gate gate_of(Activation activation) {
  return activation == Activation::silu ? Gate::silu : Gate::gelu_tanh;
}

class Mlp final : public Block, MlpParts {
 public:
  explicit Mlp(MlpParts parts) : MlpParts(std::move(parts)) {
    require_size("an MLP's gate and up", gate_up.outputs(), 2 * down.inputs());
    require_ends(gate_up, down.inputs(), down);
    if (!gate) return;
    require_size("an MLP's gate's inputs", gate->inputs(), width());
    require_size("an MLP's gate's outputs", gate->outputs(), 1);
  }

  int width() const override { return down.outputs(); }
  int64_t scratch_cols() const override {
    return Step::room_for(gate_up.outputs()) + Step::room_for(1);
  }

  void forward(const Step& step, RowArena arena, Rows x, Rows y) const override {
    const int hidden = down.inputs();
    step.show(*this, Port::first, x, width());

    const Rows both = gate_up.forward(step, arena, x), logits = step.take(arena, 1);
    if (gate) gate->forward(step, x, logits);
    step.run(Gating{hidden, gate_of(activation), both, both.at(0, hidden), both});
    step.show(*this, Port::last, both, down.inputs());
    down.forward(step, both, y);
    if (gate) step.run(Scaling{.cols = width(), .x = y, .logits = logits});
  }
};

class Experts final : public Block, ExpertsParts {
 public:
  Experts(int width, ExpertsParts parts) : ExpertsParts(std::move(parts)), width_(width) {
    require_width(router_norm, width);
    require_width(input_norm, width);
    Checker("model").that(top_k > 0, "top_k must be positive, got ", top_k);
  }

  int width() const override { return width_; }
  int64_t scratch_cols() const override {
    return Step::room_for(width_) + 2 * Step::room_for(top_k);
  }

  void forward(const Step& step, RowArena arena, Rows x, Rows y) const override {
    if (!is_gpu(step.device)) return mix(step, arena, x, y);
    Workspace scratch;
    const int64_t floats = round_up(step.rows, matrix::kPadding) * scratch_cols();
    const RowArena on_host(scratch.reserve(sizeof(float) * floats));
    const Rows given = step.read(x, step.rows, width_);
    step.write(y, width_, [&](Rows mixed) { mix(step.on_host(), on_host, given, mixed); });
  }

 private:
  void mix(const Step& step, RowArena arena, Rows x, Rows y) const {
    const auto matrix = [&](Rows rows, int cols) {
      return view(rows.data, {step.rows, cols}, {rows.stride, 1});
    };
    const Rows input = step.take(arena, width_);
    const auto load = [&](const NormPtr& norm) {
      if (norm) return norm->forward(step, arena, x, input);
      for_each_row(step.context, step.rows, width_,
                   [&](int row) { std::copy_n(x.row(row), width_, input.row(row)); });
    };
    load(router_norm);
    if (!router_norm && !input_norm && expert_scales.empty() && step.observer == nullptr)
      return moe.forward(matrix(input, width_), matrix(y, width_), step.context);

    auto* ids = reinterpret_cast<int32_t*>(step.take(arena, top_k).data);
    float* weights = step.take(arena, top_k).data;
    const Dims choices{step.rows, top_k};
    moe.route(matrix(input, width_), view(ids, choices), view(weights, choices), step.context);
    if (!expert_scales.empty()) {
      for (int i = 0; i < step.rows * top_k; ++i) weights[i] *= expert_scales.at(ids[i]);
    }
    load(input_norm);
    if (step.observer != nullptr)
      step.observer->routed(step, *this, input, {ids, size_t{1} * step.rows * top_k});
    moe.experts(matrix(input, width_), view(ids, choices), view(weights, choices),
                matrix(y, width_), step.context);
  }

  int width_;
};

class LayerInput final : public Block, LayerInputParts {
 public:
  explicit LayerInput(LayerInputParts parts) : LayerInputParts(std::move(parts)) {
    require_ends({{gate}}, gate.outputs(), out);
  }

  int width() const override { return out.outputs(); }
  int64_t scratch_cols() const override { return Step::room_for(gate.outputs()); }

  void forward(const Step& step, RowArena arena, Rows x, Rows y) const override {
    const int size = gate.outputs();
    Checker("model").that(index >= 0 && (index + 1) * size <= step.layer_input_cols,
                          "a layer's input must be among the model's, got number ", index);
    const Rows gates = step.take(arena, size), inputs = step.layer_inputs.at(0, index * size);
    step.show(*this, Port::first, x, width());
    gate.forward(step, x, gates);
    step.run(Gating{size, gate_of(activation), gates, inputs, gates});
    step.show(*this, Port::last, gates, out.inputs());
    out.forward(step, gates, y);
  }
};

}  // namespace

BlockPtr make_mlp(MlpParts parts) { return std::make_shared<Mlp>(std::move(parts)); }

BlockPtr make_experts(int width, ExpertsParts parts) {
  return std::make_shared<Experts>(width, std::move(parts));
}

BlockPtr make_layer_input(LayerInputParts parts) {
  return std::make_shared<LayerInput>(std::move(parts));
}

}  // namespace tilewright::llm
