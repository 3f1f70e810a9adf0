// Products with 4- or 8-bit weights that have a scale per group of inputs: the operands' layouts,
// and what a level supplies. Operators use these through QuantizedKernel.
//
// k is cut into blocks, none of which crosses a group's edge, and a block into steps of 8 inputs.
// The activations of a block are integers `a` with one scale, so that the block adds
//
//   scale of a * scale of w * (sum of code * a  -  zero * sum of a)
//
// to an element of C. The bracket is exact, and the blocks are added in order. So an element's bits
// depend neither on the other rows nor on the shape of the tile that computes it.
//
// B is in panels as wide as those of matrix/blocks.h. A panel is one stream, group after group:
//   scales [columns], in the type that they came in
//   zeros  [columns], bytes, unless all are the middle code
//   codes  4 bits: [steps][columns] words, whose byte j holds inputs j and, above it, j + 4
//          8 bits: [steps][2][columns] words of four inputs, as weight + 128 on x86
//
// A row of A is one or two digit rows of signed bytes: a = high * 256 + low. So 16-bit activations
// are twice as many 8-bit ones, and need no instructions of their own. Each digit row takes an
// equal share of the row's stride. The first has the low digits, and after them a BlockScale per
// block.
#pragma once

#include "matrix/blocks.h"

namespace tilewright::matrix {

inline constexpr int kStepInputs = 8;
// An outlier coarsens only its own block, and at this length scaling the sums costs under a tenth.
inline constexpr int kMaxBlockInputs = 128;

// That may be read after the last row of A: matrix instructions load whole tiles.
inline constexpr int kSpareRows = 15;

struct CodeBlock {
  std::uint8_t steps;
  bool opens_group;
};

struct BlockScale {
  float scale;
  uint32_t offset;  // -(sum of a), times the middle code if B has no zeros
};

struct QuantizedLayout {
  int bits;    // of a code
  int digits;  // of an activation; 0 leaves it f32
  DType scale_type;
  bool has_zeros;
  int header_bytes;  // of a column's scale and zero
  int inputs;
  // The input at each place along k, or -1 for padding. Null if place and input are the same.
  const int32_t* order;
  const CodeBlock* blocks;
  int block_count;
  int scales_at;  // bytes into a row of A
  int64_t panel_bytes;

  TILEWRIGHT_INLINE int middle_code() const { return 1 << (bits - 1); }
};

// C = A B + bias. Only m x n elements of C are touched.
struct QuantizedProduct {
  int m, n;
  PanelA a;
  const std::byte* b;  // its panels follow each other
  BlockC c;
  const float* bias = nullptr;      // padded to whole panels
  const std::byte* then = nullptr;  // the panel that will be needed after these
};

struct QuantizedProducts {
  void (*multiply)(const QuantizedLayout& layout, const QuantizedProduct& product);
};

// A place in a panel.
struct PanelCursor {
  const std::byte* next;
  const std::byte* header = nullptr;  // of the current group
};

struct QuantizedTransfers {
  // Writes the codes of `steps` steps from place `first` on. `words` is a panel of the caller's
  // rows as they came, transposed word by word.
  void (*encode)(const QuantizedLayout& layout, const std::byte* words, int first, int steps,
                 std::byte* to);
  // Rounds a row of x block by block. A block with a value that is not finite gets a NaN scale.
  void (*quantize)(const QuantizedLayout& layout, const float* x, PanelA row);
  // Writes a block's weights as the rows of an f32 panel, and moves past it.
  void (*decode)(const QuantizedLayout& layout, CodeBlock block, PanelCursor& from, std::byte* to);
};

}  // namespace tilewright::matrix
