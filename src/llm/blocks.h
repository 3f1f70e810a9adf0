// The blocks that every family is made of. A family is a tree of them, which Python describes.
//
// A block maps each token's row of D floats to another. "Projections" are linears with one input,
// whose outputs are laid side by side: only the order of the columns matters, not how they are
// divided among the linears. Whatever does not fit together is refused with an Error.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "llm/block.h"
#include "llm/norm.h"
#include "llm/projections.h"
#include "llm/rope.h"
#include "tilewright/moe.h"

namespace tilewright::llm {

// Each block takes the result of the one before.
BlockPtr make_chain(std::vector<BlockPtr> blocks);
// All take x, and their results are added.
BlockPtr make_sum(std::vector<BlockPtr> blocks);
// (x + branch(x)) scale
BlockPtr make_residual(const BlockPtr& branch, float scale);

// [sigmoid(gate x)] down(activation(first half) * second half of gate_up x)
struct MlpParts {
  Projections gate_up;
  Linear down;
  Activation activation;
  std::optional<Linear> gate;  // with one output
};
BlockPtr make_mlp(MlpParts parts);

// The router sees router_norm(x), and the experts input_norm(x). All run on the CPU.
struct ExpertsParts {
  MoE moe;
  int top_k;
  NormPtr router_norm, input_norm;   // null for none
  std::vector<float> expert_scales;  // multiply the routing weights, unless empty
};
BlockPtr make_experts(int width, ExpertsParts parts);

// The projections give q, then k if `has_keys`, v if `has_values`, and if `gated` a gate of q's
// size whose sigmoid multiplies the heads' results. Norms are per head, and come before the rope.
// Without values, v starts as k was before its norm. Without keys, the block only reads its cache,
// which an earlier layer has written.
struct AttentionParts {
  Projections projections;
  Linear out;
  KeyValueSlot cache;
  int heads;
  float scale;
  RopePtr rope;
  NormPtr q_norm, k_norm, v_norm;  // null for none
  bool has_keys, has_values, gated;
};
BlockPtr make_attention(AttentionParts parts);

// DeepSeek's attention, which caches one latent and one rotary key for all heads. The projections
// give q, or with q_norm and q_up what those turn into q; then the latent; then the rotary key.
// Each head of q is its plain part, then its rotary part. The cache is never expanded: key_up[h]
// takes head h's plain query to the latent's space, so it is the transpose of the stored matrix,
// and value_up[h] takes the head's mean latent to its value.
struct LatentAttentionParts {
  Projections projections;
  NormPtr q_norm;
  std::optional<Linear> q_up;
  NormPtr latent_norm;
  std::vector<Linear> key_up, value_up;
  Linear out;
  float scale;
  RopePtr rope;
};
BlockPtr make_latent_attention(CacheLayout& layout, LatentAttentionParts parts);

// Gated DeltaNet. The projections give q, k, v, z, b and a, each head-major.
struct DeltaNetParts {
  Projections projections;
  std::vector<float> conv;            // [W][channels of q, k and v]
  std::vector<float> a_log, dt_bias;  // per value head
  NormPtr norm;                       // per value head
  Linear out;
  int key_heads, key_dim;
};
BlockPtr make_delta_net(CacheLayout& layout, DeltaNetParts parts);

// out(activation(gate x) * the token's input for layer `index`): see LayerInputs in model.h.
struct LayerInputParts {
  int index;
  Linear gate, out;
  Activation activation;
};
BlockPtr make_layer_input(LayerInputParts parts);

}  // namespace tilewright::llm
