// One call of a layer: its arguments, and what its phases hand to each other.
#pragma once

#include "ops/moe/layer.h"
#include "ops/moe/plan.h"

namespace tilewright::moe {

template <class A>
struct Choices {
  A ids, weights;  // [N, K]
};

struct Arguments {
  Array x;
  std::optional<MutableArray> y = {};                // absent: only route
  std::optional<Choices<MutableArray>> chosen = {};  // where to report the routing
  std::optional<Choices<Array>> given = {};          // present: do not route
};

// For N > 0.
void run(const Layer& layer, const Arguments& arguments, int top_k, const Context& context);

// What the first phase finds out about each token.
struct Tokens {
  int32_t* ids;         // [N][K]; E means none
  float* weights;       // [N][K]
  float* shared_gates;  // [N]
  matrix::PanelA rows;  // x as an operand: converted or quantised once, for all its experts
  float* scales;        // [N], if quantised
};

struct Call {
  Call(Arena& arena, const Layer& of_layer, const Arguments& given, const Sizes& of_sizes,
       const Plan& by_plan);

  const Layer& layer;
  const Arguments& arguments;
  Sizes sizes;
  Plan plan;
  Tokens tokens;
  matrix::BlockC logits{};  // [N][E], only if the threads split the router
};

}  // namespace tilewright::moe
