#include "ops/moe/cpu/routing.h"

#include <algorithm>
#include <cmath>

namespace tilewright::moe {

using matrix::BlockC;
using matrix::Kernel;

RoutingWorker::RoutingWorker(Arena& arena, const Call& call)
    : call_(call),
      layer_(call.layer),
      x_(Kernel::take_c(arena, call.plan.routing_tokens, layer_.dim)),
      logits_(Kernel::take_c(arena, call.plan.routing_tokens, call.sizes.experts)),
      choices_(arena.take<float>(call.sizes.experts)),
      group_scores_(arena.take<float>(layer_.options.n_group)),
      best_groups_(arena.take<int32_t>(layer_.options.n_group)) {}

void RoutingWorker::run(Team team, TaskQueue& blocks) {
  const int tokens = call_.sizes.tokens, experts = call_.sizes.experts;
  if (call_.plan.splits_router) {
    // The same share on every call, which then stays in this core's cache if anything does.
    const int share = round_up(ceil_div(experts, team.size), layer_.router_kernel.panel_cols());
    const int first = team.worker * share;
    load(0, tokens);
    if (first < experts) find_logits(tokens, first, std::min(share, experts - first), call_.logits);
    team.barrier();
    if (team.worker == 0) finish(0, tokens, call_.logits);
    return;
  }
  blocks.drain([&](int64_t block) {
    const int first = static_cast<int>(block) * call_.plan.routing_tokens;
    const int count = std::min(call_.plan.routing_tokens, tokens - first);
    load(first, count);
    if (!call_.arguments.given) find_logits(count, 0, experts, logits_);
    finish(first, count, logits_);
  });
}

void RoutingWorker::load(int first, int count) {
  const Array& x = call_.arguments.x;
  layer_.router_kernel.load_c({x.at(first), x.dtype, x.byte_stride(0)}, count, layer_.dim, x_);
}

// In f32: bf16 operands would send about one token in a hundred to the wrong expert.
void RoutingWorker::find_logits(int count, int first_expert, int experts, BlockC logits) const {
  const Kernel& kernel = layer_.router_kernel;
  kernel.multiply_weights({count, experts, layer_.dim}, x_.as_a(),
                          kernel.part(layer_.router, 0, first_expert), logits.at(0, first_expert),
                          nullptr);
}

void RoutingWorker::finish(int first, int count, BlockC logits) {
  for (int i = 0; i < count; ++i) {
    call_.arguments.given ? copy_given(first + i) : choose(first + i, logits.row(i));
  }
  if (!call_.arguments.y) return;
  const Tokens& tokens = call_.tokens;
  for (int i = 0; i < count; ++i) {
    tokens.shared_gates[first + i] =
        layer_.shared_gate == nullptr
            ? 1
            : layer_.routing_stages.gate(x_.row(i), layer_.shared_gate, layer_.dim);
  }
  layer_.to_operand(layer_.routed().gate_up, x_, count, layer_.kernel.part(tokens.rows, first, 0),
                    tokens.scales + first);
}

void RoutingWorker::choose(int token, float* logits) {
  const MoeOptions& options = layer_.options;
  const int top_k = call_.sizes.top_k;
  int32_t* ids = call_.tokens.ids + token * top_k;
  float* weights = call_.tokens.weights + token * top_k;
  layer_.routing_stages.score(options.scoring, call_.sizes.experts, logits, layer_.bias, choices_);
  if (options.topk_group < options.n_group) keep_best_groups();
  layer_.routing_stages.take_best(choices_, call_.sizes.experts, top_k, ids);

  // The scores themselves, not choice - bias: a large bias would have rounded them away.
  float total = 0;
  for (int k = 0; k < top_k; ++k) total += weights[k] = logits[ids[k]];
  const float divisor = options.norm_topk_prob ? total + 1e-20F : 1;
  for (int k = 0; k < top_k; ++k) {
    weights[k] = weights[k] / divisor * static_cast<float>(options.routed_scaling_factor);
  }
  if (const auto& chosen = call_.arguments.chosen) {
    for (int k = 0; k < top_k; ++k) {
      chosen->ids.set(ids[k], token, k);
      chosen->weights.set(weights[k], token, k);
    }
  }
}

// A group's score is the sum of its best two. The others' choices become -infinity, not 0, because
// a kept choice may be negative.
void RoutingWorker::keep_best_groups() {
  const auto groups = static_cast<int>(layer_.options.n_group);
  const auto kept = static_cast<int>(layer_.options.topk_group);
  const int size = call_.sizes.experts / groups;
  for (int group = 0; group < groups; ++group) {
    float best = -INFINITY, second = -INFINITY;
    for (const float choice : std::span(choices_ + group * size, size)) {
      second = std::max(second, std::min(best, choice));
      best = std::max(best, choice);
    }
    group_scores_[group] = best + second;
  }
  layer_.routing_stages.take_best(group_scores_, groups, kept, best_groups_);
  for (int group = 0; group < groups; ++group) {
    if (std::find(best_groups_, best_groups_ + kept, group) != best_groups_ + kept) continue;
    std::fill_n(choices_ + group * size, size, -INFINITY);
  }
}

void RoutingWorker::copy_given(int token) const {
  const auto& [ids, weights] = *call_.arguments.given;
  for (int k = 0, at = token * call_.sizes.top_k; k < call_.sizes.top_k; ++k, ++at) {
    call_.tokens.ids[at] =
        static_cast<int32_t>(std::min<uint64_t>(ids.integer(token, k), call_.sizes.experts));
    call_.tokens.weights[at] = static_cast<float>(weights.real(token, k));
  }
}

}  // namespace tilewright::moe
