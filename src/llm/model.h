// A whole model: tokens to rows, the layers, and rows to logits. It never changes, so several
// engines may share one.
#pragma once

#include "llm/blocks.h"
#include "llm/streamer.h"

namespace tilewright::llm {

// The host reads rows where they lie, so the table may be a mapped file of which little is ever
// touched, and takes none of a GPU's memory.
class Embedding {
 public:
  // [vocabulary, width] of any float type, which must outlive this.
  Embedding(const ConstTensor& table, float scale);

  int64_t vocabulary() const { return table_.shape[0]; }
  int width() const { return static_cast<int>(table_.shape[1]); }
  void forward(const Step& step, Rows y) const;

 private:
  Array table_;
  float scale_;
};

using EmbeddingPtr = std::shared_ptr<const Embedding>;

// Gemma's inputs to each layer, side by side: (norm(projection x / sqrt(D)) + table[token]) /
// sqrt(2), where x is the token's embedding and the norm is per layer.
struct LayerInputs {
  EmbeddingPtr table;
  Linear projection;
  NormPtr norm;
};

// All that comes before the first layer.
struct Inputs {
  Inputs(EmbeddingPtr of_tokens, std::optional<LayerInputs> of_layers);

  int width() const { return embedding->width(); }
  int64_t scratch_cols() const;
  // Sets x, and the step's layer inputs, which stay in the arena.
  void forward(Step& step, RowArena& arena, Rows x) const;

  EmbeddingPtr embedding;
  std::optional<LayerInputs> layer_inputs;
};

struct ModelParts {
  CacheLayout layout;
  Inputs inputs;
  BlockPtr layers;  // null if all are streamed
  NormPtr norm;
  Linear head;
  float soft_cap;                            // 0 for none
  std::vector<StreamedLayer> streamed = {};  // they follow `layers`
};

class Model {
 public:
  explicit Model(ModelParts parts);

  const CacheLayout& layout() const { return parts_.layout; }
  int width() const { return parts_.inputs.width(); }
  int vocabulary() const { return parts_.head.outputs(); }
  std::span<const StreamedLayer> streamed() const { return parts_.streamed; }

  // Returns the last layer's rows, which stay in the arena.
  Rows forward(Step& step, RowArena& arena) const;
  // The logits of up to logit_rows() of those, on the host. They last until the next call.
  Rows logits(const Step& step, RowArena arena, Rows hidden, std::span<const int> rows) const;
  int logit_rows() const;

  // The arena that those two need for a step of up to `chunk_tokens`.
  int64_t scratch_bytes(int chunk_tokens) const;

 private:
  ModelParts parts_;
};

}  // namespace tilewright::llm
