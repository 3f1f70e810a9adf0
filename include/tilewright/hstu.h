// HSTU attention over a jagged batch (Zhai et al., "Actions Speak Louder than Words", ICML 2024):
//
//   z_ij = alpha (q_i . k_j + R_ij)        out_i = s_i sum_j m_ij SiLU(z_ij) v_j
//
// docs/hstu.md defines the masks m, the biases R and the scale s. B is the number of sequences,
// T of keys and Tq of queries in all, H of heads, and N is max_seq_len.
//
// q, k, v, rab and the outputs share one of f32, bf16 and f16. Their last axis is dense, and the
// others take any stride. Integer tensors are i32 or i64. Outputs must not overlap anything else.
// A GPU has narrower limits, and answers bad offsets with NaN: see "On a GPU" in docs/hstu.md.
#pragma once

#include <cstdint>
#include <optional>

#include "tilewright/context.h"
#include "tilewright/error.h"
#include "tilewright/tensor.h"

namespace tilewright {

// R_ij = pos_w[N-1 + j - i] + ts_w[bucket of the time from event j to event i + 1].
struct TimeBias {
  ConstTensor timestamps;  // [B, N] integers
  ConstTensor ts_w;        // [buckets + 1], f32 or q's type
  ConstTensor pos_w;       // [2N - 1], f32 or q's type
};

// Histories that are read in place from pages. k and v then have Tq rows, laid out like q, of
// which only the targets are read. Forward only.
struct PagedCache {
  ConstTensor kv_cache;        // [pages, 2, page_size, H, D]: keys at 0, values at 1
  ConstTensor page_offsets;    // [B + 1], into page_ids
  ConstTensor page_ids;        // each sequence's pages, oldest first
  ConstTensor last_page_lens;  // [B], in [1, page_size]
};

struct HstuInputs {
  ConstTensor q;                                  // [Tq, H, D]
  ConstTensor k;                                  // [T, H, D]
  ConstTensor v;                                  // [T, H, V]
  ConstTensor seq_offsets;                        // [B + 1], from 0 to T
  std::optional<ConstTensor> num_targets = {};    // [B]
  std::optional<ConstTensor> attn_scale = {};     // [] or [Tq], f32 or q's type; replaces s
  std::optional<ConstTensor> rab = {};            // [B, H or 1, N, N]
  std::optional<TimeBias> time_bias = {};         // added to rab, if both are given
  std::optional<ConstTensor> seq_offsets_q = {};  // [B + 1]: queries are the last positions
  std::optional<ConstTensor> seqused_q = {};      // [B]: rows in use; the others get 0
  std::optional<ConstTensor> seqused_k = {};      // [B]
  std::optional<ConstTensor> num_contexts = {};   // [B]
  std::optional<ConstTensor> func = {};           // [1, F, at least Tq]: key intervals per query
  std::optional<PagedCache> paged_cache = {};
};

struct HstuOutputs {
  Tensor out;  // [Tq, H, V]
};

// How tasks are dealt to threads. On a CPU, all four give the same bits.
enum class Scheduler : std::uint8_t { per_head, even_split, round_robin, dynamic };

// Query i sees keys i - left to i + right; a negative side is unbounded.
struct Window {
  std::int64_t left = -1;
  std::int64_t right = -1;
};

// Switches for measuring techniques one by one. The first two reorder sums, so change last bits.
struct HstuTuning {
  bool interleave = false;     // forward: each query block starts at another key tile
  bool swizzle = false;        // forward: odd query blocks walk the key tiles backwards
  bool reuse_operands = true;  // backward: five products a tile in one pass, not seven in two
};

struct HstuOptions {
  std::int64_t max_seq_len = 0;  // N; required
  double alpha = 1.0;
  // Meta's masks.
  bool causal = true;
  std::int64_t max_attn_len = 0;
  std::int64_t contextual_seq_len = 0;
  std::int64_t min_full_attn_seq_len = 0;
  // FBGEMM's masks. window_size replaces `causal`.
  std::optional<Window> window_size = {};
  std::int64_t target_group_size = 1;
  std::optional<std::int64_t> scaling_seqlen = {};  // s = 1 / scaling_seqlen, in place of 1 / N
  double dropout_p = 0.0;
  std::uint64_t dropout_seed = 0;  // give the backward pass the forward's
  Scheduler scheduler = Scheduler::dynamic;
  HstuTuning tuning = {};
  std::optional<std::int64_t> max_seqlen_q = {};  // a sequence with more queries is an error
};

void hstu_attention(const HstuInputs& inputs, const HstuOutputs& outputs,
                    const HstuOptions& options = {}, const Context& context = {});

struct HstuBackwardInputs {
  HstuInputs forward;
  ConstTensor dout;  // [Tq, H, V]
};

// Each has the shape and type of its input, and is overwritten. Absent ones are not computed.
struct HstuGradients {
  Tensor dq;
  Tensor dk;
  Tensor dv;
  std::optional<Tensor> drab = {};
  std::optional<Tensor> d_ts_w = {};
  std::optional<Tensor> d_pos_w = {};
};

void hstu_attention_backward(const HstuBackwardInputs& inputs, const HstuGradients& gradients,
                             const HstuOptions& options = {}, const Context& context = {});

}  // namespace tilewright
