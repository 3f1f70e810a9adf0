// Rounding's vector kernels, in which each lane is one row of W. Compiled per vector width.
#pragma once

#include "matrix/blocks.h"

namespace tilewright::gptq {

// Two panels, so that U is read from memory once for every 32 multiply-adds a byte.
inline constexpr int kTaskRows = 128;

// Of one group. A scale is not finite if one of its weights is not.
struct alignas(kCacheLine) Grids {
  float scales[kTaskRows], zeros[kTaskRows];
};

struct Group {
  matrix::BlockC weights;
  int size;
  bool symmetric;
  DType scale_type;
  bool clips;
  const float* costs;  // of an error in each column; null for 1
};

struct Column {
  const float* weights;
  float* rounded;  // out
  const Grids* grids;
  uint32_t* words;  // get the codes, at `shift`
  int shift;
};

// A column that has just been rounded, which is row `index` of its block.
struct Feedback {
  matrix::BlockC block;
  int index;
  matrix::BlockC inverse;  // of U's diagonal block
  const float *original, *rounded;
  matrix::PanelB errors;  // out: one row, of W - Q
};

struct Stages {
  void (*fit)(const Group& group, Grids& grids);
  void (*round)(const Column& column);
  // Corrects the block's earlier rows.
  void (*spread)(const Feedback& feedback);
};

}  // namespace tilewright::gptq
