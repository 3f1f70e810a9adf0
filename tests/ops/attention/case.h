// Random sequences, and the lists of them that every back end must pass.
#pragma once

#include "ops/attention/reference.h"
#include "support/buffer.h"

namespace tilewright::attention {

using test::Buffer;

struct Sizes {
  int heads, kv_heads, dk, dv, window;
  float scale = 0.3F;
};

// One sequence, with values that bf16 holds exactly.
struct Case {
  Case(Sizes of, int tokens)
      : sizes(of),
        q(draw({tokens, of.heads, of.dk})),
        k(draw({tokens, of.kv_heads, of.dk})),
        v(draw({tokens, of.kv_heads, of.dv})) {}

  Buffer draw(const Dims& shape) {
    return Buffer::of(DType::f32, shape, Buffer::normal(random, DType::bf16, shape).values());
  }

  std::vector<double> expected() const {
    return reference(q.array(), k.array(), v.array(), sizes.scale, sizes.window);
  }

  std::mt19937 random{9};
  Sizes sizes;
  Buffer q, k, v;
};

// Each list calls run(sizes, tokens of each call).

void chunks_either_side_of_each_edge(const auto& run) {
  run({2, 1, 7, 9, 0}, {1, 62, 1, 1, 2, 61, 1, 20});
}

void groups_of_any_size(const auto& run) {
  run({2, 2, 16, 16, 0}, {50, 1});
  run({6, 2, 33, 65, 0}, {18, 1});
  run({50, 1, 4, 4, 0}, {3, 1});
}

void windows_whose_rings_wrap(const auto& run) {
  for (const int window : {1, 16, 65}) run({1, 1, 8, 8, window}, {3, 150, 1, 1, 40, 1});
}

void huge_scores(const auto& run) { run({1, 1, 8, 8, 0, 60}, {140, 1}); }

void large_heads(const auto& run) { run({4, 1, 512, 512, 0, 0.05F}, {66, 1}); }

void large_contexts(const auto& run) {
  run({2, 1, 8, 8, 0}, {255, 1, 1, 400, 1});
  run({2, 2, 8, 8, 300}, {500, 1, 1});
}

}  // namespace tilewright::attention
