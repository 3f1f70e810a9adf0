// The sampled softmax's vector kernels. Compiled per vector width.
//
// Every f32 buffer here has room for its size rounded up to kRowPadding, and keeps the excess zero.
#pragma once

#include "core/dtype.h"

namespace tilewright::sampled_softmax {

inline constexpr int kRowPadding = 16;

// h or the table.
struct Rows {
  const std::byte* data;
  DType dtype;
  int64_t stride;  // bytes
  int dim;
  bool normalize;
};

struct Position {
  const float* query;       // h_n / |h_n|
  const int32_t* ids;       // the candidates; their padding must be valid ids too
  const int32_t* next_ids;  // the next position's, whose rows are fetched ahead
  int candidates;
  float* weights;  // out: the loss's gradient by each candidate's score
  float* pull;     // out, unless null: the sum of weight * unit row
};

// A position's loss is gap + log(total). The terms of the sums are relative to the best
// candidate's.
struct Odds {
  float gap;        // of the positive's logit below the best
  float negatives;  // their terms
  float total;      // with the positive's
};

// A share of the table's gradient: row `item` of a slab gets weight * row `position` of a chunk.
struct Contribution {
  uint16_t position;
  uint16_t item;
  float weight;
};

struct Stages {
  // scales[i] = 1 / |row first + i|, or 1 without `normalize`.
  void (*inverse_lengths)(Rows rows, int64_t first, int64_t count, float* scales);
  void (*unit_row)(Rows rows, int64_t row, float* unit);
  Odds (*score)(Rows table, const float* inverse_lengths, float temperature,
                const Position& position);
  // The rows of `units` and `sums` are `width` floats, a multiple of kRowPadding.
  void (*scatter)(const Contribution* list, int count, const float* units, float* sums, int width);
  // Carries scale * `by_unit`, a gradient by a unit row, back through the normalisation.
  void (*finish_row)(Rows rows, int64_t row, const float* by_unit, float scale,
                     std::byte* gradient);
};

}  // namespace tilewright::sampled_softmax
