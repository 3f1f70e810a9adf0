// A call that has passed validation. On the CPU, every offset, count and page id here is in range.
// The host cannot read those of a call on a GPU: its vectors stay empty, and kernels read `batch`.
// A call on an NPU fills them from copies.
#pragma once

#include <vector>

#include "core/check.h"
#include "ops/hstu/batch.h"

namespace tilewright::hstu {

// Far above any model's, and small enough that a tile's size in bytes is an int.
inline constexpr int kMaxHeadDim = 1 << 16;

// All that planning needs to know.
struct Geometry {
  std::vector<Sequence> sequences;
  MaskRule rule;
  int heads = 0;
  int qk_dim = 0;  // D
  int v_dim = 0;   // V

  Mask mask(int sequence) const { return {rule, sequences[sequence]}; }
  int longest() const;
};

struct TimeTables {
  Array timestamps, ts_w, pos_w;
};

struct Pages {
  Array cache;
  std::vector<int64_t> offsets;  // [B + 1], into ids
  std::vector<int64_t> ids;
};

struct Problem : Geometry {
  Checker check{"hstu_attention"};  // for tensors beside q
  Array q, k, v;
  Batch batch;
  int64_t max_seq_len = 0;
  double alpha = 1;
  double scale = 1;  // s, where there is no attn_scale
  std::optional<Array> attn_scale;
  std::optional<Array> rab;
  std::optional<TimeTables> time;
  std::optional<Pages> pages;
  double dropout_p = 0;
  uint64_t dropout_seed = 0;

  // The factor that makes up for dropout.
  double dropout_gain() const { return dropout_p < 1 ? 1 / (1 - dropout_p) : 0; }

  // s for a row of q, times that.
  double row_scale(int64_t token) const {
    const double kept = dropout_gain();
    if (!attn_scale) return scale * kept;
    return (attn_scale->shape.size() == 0 ? attn_scale->real() : attn_scale->real(token)) * kept;
  }
};

struct Gradients {
  Array dout;
  MutableArray dq, dk, dv;
  std::optional<MutableArray> drab, d_ts_w, d_pos_w;

  bool has_time() const { return d_ts_w || d_pos_w; }
};

// These throw Error.
Problem validate(const HstuInputs& in, const HstuOptions& options);
MutableArray validate(const Problem& problem, const HstuOutputs& outputs);
Gradients validate(const Problem& problem, const ConstTensor& dout, const HstuGradients& out);
// Checks the values of `batch`, which must be in the host's memory, and fills the vectors.
void read_batch(Problem& problem);

}  // namespace tilewright::hstu
