// How a call is cut into tasks: a pure function of sizes and of facts about the machine.
//
// None of it changes a result. Each product is one chain over k, and a token's experts are always
// added in the order of their ids.
#pragma once

#include "core/cpu.h"

namespace tilewright::moe {

struct Sizes {
  int tokens, top_k;
  int dim, experts;
  int hidden, shared_hidden;  // the second is 0 without a shared expert
  int64_t row_bytes;          // of x as an operand
  double weight_bytes;
  bool routes, runs_experts;
};

struct Plan {
  // Routing: tokens per task. With too few tokens, the threads split the router's columns instead.
  int routing_tokens;
  bool splits_router;
  // Gate and up: the most rows of one expert in a task, and the tasks wanted at least.
  int rows;
  int min_tasks;
  // Down: a task sums this many columns of this many tokens, over all experts.
  int slab_cols, slab_tokens;
};

// The call's time on one core, in the f32 flops that would take as long.
double cost(const Sizes& s);

// Whether each thread should run the whole layer on its own share of the tokens. All then read all
// the weights, but none waits for another or reads what another wrote.
bool works_apart(const Sizes& s, const Cpu& cpu, int threads);

Plan plan(const Sizes& s, const Cpu& cpu, int threads);

}  // namespace tilewright::moe
