#include "llm/model.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tilewright::llm {
namespace {

// The head's weights are read once for this many bytes of logits: 32 rows of the largest
// vocabularies, which is enough to hide the reading.
constexpr int64_t kLogitBytes = 32 << 20;
constexpr int kMaxLogitRows = 128;

}  // namespace

Embedding::Embedding(const ConstTensor& table, float scale)
    : table_(Checker("model").input("an embedding", table, kFloats, {{"V"}, {"D"}})),
      scale_(scale) {}

void Embedding::forward(const Step& step, Rows y) const {
  step.for_each_row(width(), [&](int row) {
    step.stages.widen(table_.at(step.tokens[row]), table_.dtype, width(), scale_, y.row(row));
  });
}

Inputs::Inputs(EmbeddingPtr of_tokens, std::optional<LayerInputs> of_layers)
    : embedding(std::move(of_tokens)), layer_inputs(std::move(of_layers)) {
  if (!layer_inputs) return;
  const auto& [table, projection, norm] = *layer_inputs;
  Checker("model").that(table->vocabulary() >= embedding->vocabulary(),
                        "the layer inputs must have a row for each of ", embedding->vocabulary(),
                        " tokens, got ", table->vocabulary());
  require_size("the layer inputs' width", table->width(),
               round_down(projection.outputs(), norm->width()));
  require_size("their projection's outputs", projection.outputs(), table->width());
  require_size("their projection's inputs", projection.inputs(), width());
}

int64_t Inputs::scratch_cols() const {
  return layer_inputs ? 2 * Step::room_for(layer_inputs->table->width()) : 0;
}

void Inputs::forward(Step& step, Arena& arena, Rows x) const {
  embedding->forward(step, x);
  if (!layer_inputs) return;
  const LayerInputs& parts = *layer_inputs;
  const int cols = step.layer_input_cols = parts.table->width();
  const Rows inputs = step.layer_inputs = step.take(arena, cols),
             projected = step.take(arena, cols);
  parts.table->forward(step, inputs);
  parts.projection.forward(x, step.rows, projected, step.context);
  step.for_each_row(3 * cols, [&](int row) {
    float* own = projected.row(row);
    step.stages.widen(projected.at(row, 0).as_a().data, DType::f32, cols,
                      1 / std::sqrt(1.0F * width()), own);
    parts.norm->apply(own, cols / parts.norm->width(), own);
    step.stages.add(own, inputs.row(row), cols, 1 / std::numbers::sqrt2_v<float>, inputs.row(row));
  });
}

Model::Model(ModelParts parts) : parts_(std::move(parts)) {
  require_size("the layers' width", parts_.layers->width(), width());
  require_width(parts_.norm, width());
  require_size("the head's inputs", parts_.head.inputs(), width());
  require_size("the embedding's rows", parts_.inputs.embedding->vocabulary(), vocabulary());
}

Rows Model::forward(Step& step, Arena& arena) const {
  const Rows x = step.take(arena, width());
  Arena rest = arena;
  parts_.inputs.forward(step, rest, x);
  parts_.layers->forward(step, rest, x, x);
  return x;
}

Rows Model::logits(const Step& step, Arena arena, Rows hidden, std::span<const int> rows) const {
  const auto count = static_cast<int>(rows.size());
  const Rows normed = matrix::Kernel::take_c(arena, count, width());
  const Rows logits = matrix::Kernel::take_c(arena, count, vocabulary());
  for (int i = 0; i < count; ++i) parts_.norm->apply(hidden.row(rows[i]), 1, normed.row(i));
  parts_.head.forward(normed, count, logits, step.context);
  if (parts_.soft_cap > 0) {
    for (int i = 0; i < count; ++i)
      step.stages.soft_cap(logits.row(i), vocabulary(), parts_.soft_cap);
  }
  return logits;
}

int Model::logit_rows() const {
  const int64_t fitting = round_down(kLogitBytes / (4 * int64_t{vocabulary()}), matrix::kPadding);
  return static_cast<int>(std::clamp<int64_t>(fitting, matrix::kPadding, kMaxLogitRows));
}

int64_t Model::scratch_bytes(int chunk_tokens) const {
  const int64_t rows = round_up(chunk_tokens, matrix::kPadding), stream = Step::room_for(width());
  const int64_t inputs = parts_.inputs.scratch_cols();
  return 4 * (rows * stream + std::max(rows * (inputs + parts_.layers->scratch_cols()),
                                       logit_rows() * (stream + Step::room_for(vocabulary()))));
}

}  // namespace tilewright::llm
