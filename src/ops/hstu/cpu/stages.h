// HSTU's vector passes over one block of scores, between the block products. Compiled per level.
//
// With x = q . k + R, the stages work on x sigmoid(alpha x), which is SiLU(z) / alpha. That
// missing alpha and the scale s are one factor per row, applied in f32.
#pragma once

#include "matrix/blocks.h"

namespace tilewright::hstu {

using BitGroup [[gnu::may_alias]] = uint16_t;

// One bit per score: bit c % 16 of bits[r * stride + c / 16] says whether (r, c) is visible.
struct Visibility {
  BitGroup* bits;  // null where all are
  int64_t stride;
};

// `cols` is a multiple of the vector width.
struct ScoreBlock {
  matrix::BlockC x;
  int rows, cols;
  Visibility visible;
};

// The backward pass's view of a block. Its `rows` must fill whole words of the operand type.
struct GradientBlock {
  matrix::BlockC dp;        // dout . v; replaced by g, unrounded, if `keep_g`
  const float* row_scales;  // s alpha
  bool keep_g;
  matrix::PanelB p;       // for dv^T += dout^T p
  matrix::PanelB g;       // for dk^T += q^T g
  matrix::PanelA g_rows;  // for dq += g k; for f32 operands, it is dp
};

struct Stages {
  // p may be x, for f32 operands.
  void (*activate)(DType operand, const ScoreBlock& block, float alpha, matrix::PanelA p);
  void (*differentiate)(DType operand, const ScoreBlock& block, float alpha,
                        const GradientBlock& gradients);
  // Clears the visibility of one row's dropped entries.
  void (*drop)(BitGroup* row_bits, int cols, uint64_t row_key, int first_key, float threshold);
};

}  // namespace tilewright::hstu
