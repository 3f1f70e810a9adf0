// The matrix core for integer weights with a scale per group of inputs, as operators see it.
// matrix/quantized_tables.h has the arithmetic and the layouts.
#pragma once

#include <optional>
#include <vector>

#include "core/array.h"
#include "matrix/kernel.h"
#include "matrix/quantized_tables.h"

namespace tilewright::matrix {

// W[n, k] = scales[n, g] (code - zeros[n, g]), where g is k's group.
struct QuantizedMatrix {
  Array codes;   // [n, ceil(k / 8)] of i32, with eight codes each; or [n, k] of i8, with no zeros
  Array scales;  // [n, groups]
  std::optional<Array> zeros = {};  // 8 if absent
};

// All that the matrices of one kernel have in common.
struct QuantizedFormat {
  int bits;
  int inputs;
  int group_size;
  DType scale_type;
  bool has_zeros;
  std::optional<Array> groups = {};  // of each input, for 4 bits; k / group_size if absent
};

class QuantizedKernel {
 public:
  QuantizedKernel(const QuantizedFormat& format, Precision precision, Isa isa);
  // The layout points into the object.
  QuantizedKernel(const QuantizedKernel&) = delete;
  QuantizedKernel& operator=(const QuantizedKernel&) = delete;

  int panel_cols() const { return floats_.panel_cols(); }
  int64_t panel_bytes() const { return layout_.panel_bytes; }
  int64_t row_bytes() const { return row_bytes_; }  // of A

  // Rows [first, first + n) of `from`, as whole panels.
  void pack_b(const QuantizedMatrix& from, int first, int n, std::byte* to, std::byte* spare) const;
  std::byte* take_spare(Arena& arena) const;

  PanelA take_a(Arena& arena, int64_t m) const;
  // Gathers and rounds m rows.
  void copy_a(BlockC from, int m, PanelA to) const;

  // A worker's memory for products of up to m rows.
  struct Buffers {
    PanelB weights;
    BlockC sums;
  };
  Buffers take_buffers(Arena& arena, int m) const;
  void multiply(const QuantizedProduct& product, const Buffers& buffers) const;

 private:
  void add_group(int group, int inputs, int block_inputs);
  void sort_inputs(const QuantizedFormat& format, int block_inputs);
  void pack_header(const QuantizedMatrix& from, int first, int n, int group, std::byte* to) const;
  void multiply_exactly(const QuantizedProduct& product, const Buffers& buffers) const;

  Kernel floats_;
  const Transfers& word_transfers_;
  const QuantizedTransfers& transfers_;
  const QuantizedProducts& products_;
  std::vector<CodeBlock> blocks_;
  std::vector<int32_t> groups_;  // those that have inputs
  std::vector<int32_t> order_;
  int places_ = 0;  // along k, with the padding
  int64_t row_bytes_;
  QuantizedLayout layout_;
};

}  // namespace tilewright::matrix
