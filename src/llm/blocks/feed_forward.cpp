// The blocks that look at no other token.
#include <algorithm>
#include <cmath>

#include "llm/blocks.h"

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

  void forward(const Step& step, Arena arena, Rows x, Rows y) const override {
    const int hidden = down.inputs();
    step.show(*this, Port::first, x, width());

    const Rows both = gate_up.forward(step, arena, x), logits = step.take(arena, 1);
    if (gate) gate->forward(x, step.rows, logits, step.context);
    step.for_each_row(2 * hidden, [&](int row) {
      step.stages.gate(gate_of(activation), both.row(row), both.row(row) + hidden, hidden,
                       both.row(row));
    });
    step.show(*this, Port::last, both, down.inputs());
    down.forward(both, step.rows, y, step.context);
    if (!gate) return;
    step.for_each_row(width(), [&](int row) {
      const float share = 1 / (1 + std::exp(-*logits.row(row)));
      step.stages.widen(y.at(row, 0).as_a().data, DType::f32, width(), share, y.row(row));
    });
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

  void forward(const Step& step, Arena arena, Rows x, Rows y) const override {
    const auto matrix = [&](Rows rows, int cols) {
      return view(rows.data, {step.rows, cols}, {rows.stride, 1});
    };
    const Rows input = step.take(arena, width_);
    const auto load = [&](const NormPtr& norm) {
      if (norm) return norm->forward(step, arena, x, input);
      step.for_each_row(width_, [&](int row) { std::copy_n(x.row(row), width_, input.row(row)); });
    };
    load(router_norm);
    if (!router_norm && !input_norm && expert_scales.empty() && step.observer == nullptr)
      return moe.forward(matrix(input, width_), matrix(y, width_), step.context);

    auto* ids = arena.take<int32_t>(step.rows * top_k);
    auto* weights = arena.take<float>(step.rows * top_k);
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

 private:
  int width_;
};

class LayerInput final : public Block, LayerInputParts {
 public:
  explicit LayerInput(LayerInputParts parts) : LayerInputParts(std::move(parts)) {
    require_ends({{gate}}, gate.outputs(), out);
  }

  int width() const override { return out.outputs(); }
  int64_t scratch_cols() const override { return Step::room_for(gate.outputs()); }

  void forward(const Step& step, Arena arena, Rows x, Rows y) const override {
    const int size = gate.outputs();
    Checker("model").that(index >= 0 && (index + 1) * size <= step.layer_input_cols,
                          "a layer's input must be among the model's, got number ", index);
    const Rows gates = step.take(arena, size), inputs = step.layer_inputs.at(0, index * size);
    step.show(*this, Port::first, x, width());
    gate.forward(x, step.rows, gates, step.context);
    step.for_each_row(size, [&](int row) {
      step.stages.gate(gate_of(activation), gates.row(row), inputs.row(row), size, gates.row(row));
    });
    step.show(*this, Port::last, gates, out.inputs());
    out.forward(gates, step.rows, y, step.context);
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
