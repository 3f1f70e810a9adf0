// The first phase: each token is read once, to choose its experts and to become an operand.
#pragma once

#include "core/parallel.h"
#include "ops/moe/cpu/call.h"

namespace tilewright::moe {

class RoutingWorker {
 public:
  RoutingWorker(Arena& arena, const Call& call);

  // `blocks` counts blocks of plan.routing_tokens.
  void run(Team team, TaskQueue& blocks);

 private:
  void load(int first, int count);
  void find_logits(int count, int first_expert, int experts, matrix::BlockC logits) const;
  void finish(int first, int count, matrix::BlockC logits);
  void choose(int token, float* logits);
  void keep_best_groups();
  void copy_given(int token) const;

  const Call& call_;
  const Layer& layer_;
  matrix::BlockC x_, logits_;
  float* choices_;
  float* group_scores_;
  int32_t* best_groups_;
};

}  // namespace tilewright::moe
