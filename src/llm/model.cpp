#include "llm/model.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "llm/cpu/rows.h"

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
  step.write(y, width(), [&](Rows on_host) {
    for_each_row(step.context, step.rows, width(), [&](int row) {
      step.stages.widen(table_.at(step.tokens[row]), table_.dtype, width(), scale_,
                        on_host.row(row));
    });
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

void Inputs::forward(Step& step, RowArena& arena, Rows x) const {
  embedding->forward(step, x);
  if (!layer_inputs) return;
  const LayerInputs& parts = *layer_inputs;
  const int cols = step.layer_input_cols = parts.table->width();
  const Rows inputs = step.layer_inputs = step.take(arena, cols),
             projected = step.take(arena, cols);
  parts.table->forward(step, inputs);
  parts.projection.forward(step, x, projected);
  const int size = parts.norm->width();
  step.run(Scaling{cols, projected, 1 / std::sqrt(1.0F * width())});
  step.run(std::array{Heads{cols / size, size, projected, projected, parts.norm->on(step.device)}});
  step.run(Join{cols, projected, inputs, {}, 1 / std::numbers::sqrt2_v<float>, inputs});
}

Model::Model(ModelParts parts) : parts_(std::move(parts)) {
  if (parts_.layers) require_size("the layers' width", parts_.layers->width(), width());
  for (const StreamedLayer& layer : parts_.streamed)
    require_size("a streamed layer's width", layer.block->width(), width());
  require_width(parts_.norm, width());
  require_size("the head's inputs", parts_.head.inputs(), width());
  require_size("the embedding's rows", parts_.inputs.embedding->vocabulary(), vocabulary());
}

Rows Model::forward(Step& step, RowArena& arena) const {
  Checker("model").that(parts_.streamed.empty() || step.streamer != nullptr,
                        "streamed layers must have a streamer, got none");
  const Rows x = step.take(arena, width());
  RowArena rest = arena;
  parts_.inputs.forward(step, rest, x);
  if (step.streamer != nullptr) step.streamer->begin();
  if (parts_.layers) parts_.layers->forward(step, rest, x, x);
  if (step.streamer != nullptr) step.streamer->forward(step, rest, x);
  return x;
}

Rows Model::logits(const Step& step, RowArena arena, Rows hidden, std::span<const int> rows) const {
  const auto count = static_cast<int>(rows.size());
  const Rows normed = arena.take(count, width()), logits = arena.take(count, vocabulary());
  for (int first = 0, end = 1; first < count; first = end++) {  // each run of adjacent rows
    while (end < count && rows[end] == rows[end - 1] + 1) ++end;
    step.backend.run(end - first, Join{.cols = width(),
                                       .x = hidden.at(rows[first], 0),
                                       .before = parts_.norm->on(step.device),
                                       .normed = normed.at(first, 0)});
  }
  Linear::forward({&parts_.head, 1}, step, count, normed, logits);
  if (parts_.soft_cap > 0) step.backend.run(count, Capping{vocabulary(), logits, parts_.soft_cap});
  return step.read(logits, count, vocabulary());
}

int Model::logit_rows() const {
  const int64_t fitting = round_down(kLogitBytes / (4 * int64_t{vocabulary()}), matrix::kPadding);
  return static_cast<int>(std::clamp<int64_t>(fitting, matrix::kPadding, kMaxLogitRows));
}

int64_t Model::scratch_bytes(int chunk_tokens) const {
  const int64_t rows = round_up(chunk_tokens, matrix::kPadding), stream = Step::room_for(width());
  const int64_t inputs = parts_.inputs.scratch_cols();
  int64_t layers = parts_.layers ? parts_.layers->scratch_cols() : 0;
  for (const StreamedLayer& layer : parts_.streamed)
    layers = std::max(layers, layer.block->scratch_cols());
  return 4 * (rows * stream + std::max(rows * (inputs + layers),
                                       logit_rows() * (stream + Step::room_for(vocabulary()))));
}

}  // namespace tilewright::llm
