// Attention's vector passes. Compiled per level.
#pragma once

#include "matrix/blocks.h"

namespace tilewright::attention {

// One query's running softmax: its weights so far are 2^(gain (score - largest)).
struct alignas(kCacheLine) Row {
  float totals[16] = {};   // of the weights, by lane
  float largest = -1e30F;  // finite, so that a span with no visible key gives zeros
  int begin = 0, end = 0;  // the columns of the present span that it sees
};

struct Span {
  Row* rows;
  int count, cols;  // cols is a multiple of 32
  float gain;
  matrix::BlockC scores;
  DType operand;
  matrix::PanelA weights;  // out
  matrix::BlockC sums;     // of weighted values: rescaled where `largest` grows
  int value_dim;
};

struct Stages {
  // A token's row into column `slot` of the keys, or row `slot` of the values.
  void (*put_key)(const float* key, int size, DType dtype, matrix::PanelB keys, int slot);
  void (*put_value)(const float* value, int size, DType dtype, matrix::PanelB values, int slot);
  // A row of an A operand, with zeros up to a multiple of 32.
  void (*put_query)(const float* query, int size, DType operand, std::byte* to);
  void (*soften)(const Span& span);
  // mean = sums / the row's total, which it returns.
  float (*finish)(const Row& row, const float* sums, int size, float* mean);
};

}  // namespace tilewright::attention
