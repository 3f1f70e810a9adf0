// The layer's vector passes, between its products.
#pragma once

#include "matrix/blocks.h"
#include "tilewright/moe.h"

namespace tilewright::moe {

// Rows of floats have room for their size rounded up to this.
inline constexpr int kRowPadding = 16;

// Compiled per vector width.
struct RoutingStages {
  // Turns one token's logits into scores, in place, and writes score + bias to `choices`.
  void (*score)(Scoring scoring, int experts, float* logits, const float* bias, float* choices);
  // The indices of the `count` largest values, best first and the lower index first among equals.
  // NaN counts as -infinity. It overwrites `values`.
  void (*take_best)(float* values, int size, int count, int32_t* indices);
  // sigmoid(a . b), for rows that are padded with zeros.
  float (*gate)(const float* a, const float* b, int size);
};

// What an integer sum is multiplied by, besides its row's scale. Null for float weights.
struct ColumnScales {
  const float* values = nullptr;
  bool per_column = false;
};

// Compiled per vector width, and for bf16's instructions.
struct ExpertStages {
  // Makes rows of an A operand, with zeros from `size` to `padded`. For an integer type, each row
  // is quantised and its scale written; that is NaN if the row is not finite.
  void (*to_operand)(DType type, matrix::BlockC from, int rows, int size, int padded,
                     matrix::PanelA to, float* scales);
  // hidden = activation(gate) * up. The scales are null for float sums.
  void (*activate)(Activation activation, int rows, int cols, matrix::BlockC gate,
                   matrix::BlockC up, const float* row_scales, ColumnScales gate_scales,
                   ColumnScales up_scales, matrix::BlockC hidden);
  // Adds factors[r] * row r of `sums` to row tokens[r] - first_token of `y`.
  void (*add_to_tokens)(int rows, int cols, matrix::BlockC sums, const float* factors,
                        ColumnScales scales, const int32_t* tokens, int first_token,
                        matrix::BlockC y);
};

}  // namespace tilewright::moe
