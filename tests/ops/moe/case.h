// A layer whose tensors are held by name, so that tests can build, change and run it.
#pragma once

#include <map>
#include <string>

#include "ops/moe/reference.h"
#include "support/buffer.h"

namespace tilewright::test {

struct MoeSizes {
  int64_t dim, hidden, experts, top_k;
  int64_t shared_hidden = 0;
};

struct MoeCase {
  MoeCase() = default;
  // int8 weights have scales per channel for gate and down, and per matrix for up.
  MoeCase(const MoeSizes& sizes, DType dtype);

  MoeWeights weights() const;
  MoE layer(const Context& context) const { return {weights(), options, context}; }
  Buffer tokens(int64_t count, DType dtype = DType::f32);
  moe::Reference expected(const Buffer& x) const {
    return moe::reference(moe::validate(weights(), options), x.array());
  }

  std::map<std::string, Buffer> tensors;
  MoeOptions options;
  std::mt19937 random{8};
};

Buffer forward(const MoE& layer, const Buffer& x, const Context& context);

struct Routing {
  Buffer ids, weights;
};
Routing route(const MoE& layer, const Buffer& x, int64_t top_k, const Context& context);

// Relative L2 errors of at most 2e-2 a token and `limit` in all: one ulp in a hidden value can move
// its int8 by a whole step. Tokens whose margin is under 1e-5 are excused.
testing::AssertionResult is_near(const Buffer& y, const moe::Reference& expected, double limit);

}  // namespace tilewright::test
