// The convolution's vector kernel, with tokens as rows and channels as columns. Compiled per level.
#pragma once

#include "matrix/blocks.h"

namespace tilewright::gdn {

// The bias in row 0, then `width` rows of weights, each padded to whole vectors.
struct Filter {
  matrix::BlockC taps;
  int width;
  bool silu;
};

struct ConvStages {
  // Row i of y from rows i to i + width - 1 of x, which has y's type. y may be x.
  void (*convolve)(Filter filter, matrix::Source x, int rows, int cols, matrix::Destination y);
};

}  // namespace tilewright::gdn
