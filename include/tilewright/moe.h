// A mixture-of-experts layer, for inference:
//
//   y = [x] + a FFN_shared(x) + sum over the K chosen experts of w_e FFN_e(x)
//   FFN(x) = W_down (activation(W_gate x) * W_up x)
//
// docs/moe.md defines the routing and the int8 arithmetic. N is the number of tokens, D the model's
// width, E the number of experts and H their width. A weight is [out, in], with a dense last axis.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "tilewright/context.h"
#include "tilewright/error.h"
#include "tilewright/precision.h"
#include "tilewright/tensor.h"

namespace tilewright {

// All expert weights share one of i8, bf16, f32 and INT4. i8 weights have scales: one per matrix or
// one per output row. The router, bias, scales and sh_gate_vec are f32, bf16 or f16.
//
// INT4 weights are i32 with a last axis of ceil(in / 8): nibble j of word c is the code of input
// 8 c + j, and stands for scale * (code - zero). Their scales are [E, out, ceil(in / group_size)],
// and they take no shared expert.
struct MoeWeights {
  std::optional<ConstTensor> w_router;     // [E, D]; without it, only experts() can be called
  ConstTensor w_gate;                      // [E, H, D]
  ConstTensor w_up;                        // [E, H, D]
  ConstTensor w_down;                      // [E, D, H]
  std::optional<ConstTensor> bias = {};    // [E]: added to the scores for choosing only
  std::optional<ConstTensor> s_gate = {};  // [E] or [E, H]
  std::optional<ConstTensor> s_up = {};    // [E] or [E, H]
  std::optional<ConstTensor> s_down = {};  // [E] or [E, D]
  // The shared expert, which every token passes through.
  std::optional<ConstTensor> sh_gate = {};      // [Hs, D]
  std::optional<ConstTensor> sh_up = {};        // [Hs, D]
  std::optional<ConstTensor> sh_down = {};      // [D, Hs]
  std::optional<ConstTensor> sh_s_gate = {};    // [1] or [Hs]
  std::optional<ConstTensor> sh_s_up = {};      // [1] or [Hs]
  std::optional<ConstTensor> sh_s_down = {};    // [1] or [D]
  std::optional<ConstTensor> sh_gate_vec = {};  // [D]: a = sigmoid(sh_gate_vec . x), not 1
  // The zeros of INT4 weights: i8 in [0, 15], shaped like the scales; 8 if absent.
  std::optional<ConstTensor> z_gate = {};
  std::optional<ConstTensor> z_up = {};
  std::optional<ConstTensor> z_down = {};
};

enum class Scoring : std::uint8_t { softmax, sigmoid };
enum class Activation : std::uint8_t { silu, gelu_tanh };

struct MoeOptions {
  std::int64_t top_k = 0;  // K; required
  Activation activation = Activation::silu;
  Scoring scoring = Scoring::softmax;
  std::int64_t n_group = 1;     // equal runs of experts,
  std::int64_t topk_group = 1;  // of which a token chooses within this many
  bool norm_topk_prob = true;
  double routed_scaling_factor = 1.0;
  bool residual = false;
  std::int64_t group_size = 0;              // of INT4 weights; 0 means whole rows
  std::optional<Precision> precision = {};  // a16 if absent; i8 weights have only a8
};

// Holds one packed copy of the weights, so the caller's may be freed. It never changes: copies
// share the weights, and calls may run at once. x and y are [N, D], both f32, bf16 or f16.
class MoE {
 public:
  // The layer stays at this context's level, because packing depends on it.
  MoE(const MoeWeights& weights, const MoeOptions& options, const Context& context = {});

  void forward(const ConstTensor& x, const Tensor& y, const Context& context = {}) const;

  // ids (i32 or i64) and weights (f32) are [N, K], the best expert first.
  void route(const ConstTensor& x, const Tensor& ids, const Tensor& weights,
             const Context& context = {}) const;

  // The rest of forward(), shared expert and residual included, for any K. An id of E or more is
  // skipped. weights are f32, bf16 or f16.
  void experts(const ConstTensor& x, const ConstTensor& ids, const ConstTensor& weights,
               const Tensor& y, const Context& context = {}) const;

  // Writes the routed experts' weights back out, bit for bit, in the shapes and the type that they
  // were given in. Not for integer weights.
  void unpack(const Tensor& w_gate, const Tensor& w_up, const Tensor& w_down,
              const Context& context = {}) const;

  std::size_t packed_bytes() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

struct QuantizeInputs {
  ConstTensor w;  // [rows, columns] or [E, rows, columns]; f32, bf16 or f16; finite
};

struct QuantizeOutputs {
  Tensor q;       // i8, with w's shape
  Tensor scales;  // f32, with w's shape less its last axis
};

// Symmetric int8 per row: scale = max|w| / 127, or 1 for zeros, and q = w / scale, half to even.
// A value that is not finite is found on the way, so the outputs are spoilt when that Error comes.
void quantize_int8(const QuantizeInputs& inputs, const QuantizeOutputs& outputs,
                   const Context& context = {});

}  // namespace tilewright
