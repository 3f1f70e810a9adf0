// What the emulator counts, on heads of the 12B's two kinds of layer and on the other shapes.
#include <iostream>

#include "ops/attention/gpu_plan.h"
#include "ops/attention/on_gpu.h"
#include "support/emulator/emulator.h"

namespace tilewright::attention {
namespace {

constexpr int kEarlier = 511;  // tokens. What their pages hold changes no count

void expect_lean(const Sizes& s, int tokens) {
  const emulator::Machine smallest({.shared_bytes = 99 << 10});
  GpuCase c(s, tokens);
  GpuPages pages(c.layer);
  pages.extend(0, kEarlier);
  const std::array segments{pages.extend(0, tokens)};
  const emulator::Profile profile =
      emulator::profile([&] { attend(c.layer, segments, c.operands, test::gpu_context()); });

  // Each block of rows reads the keys that it sees, and a part's result is written and read again.
  const GpuPlan plan(c.layer, segments, c.operands);
  const int group = s.heads / s.kv_heads;
  const int block_tokens = kHeadShapes[plan.shape].prompt.row_warps * kWarpRows / group;
  int64_t keys = 0;
  for (int first = 0; first < tokens; first += block_tokens) {
    keys +=
        kEarlier + std::min(first + block_tokens, tokens) - c.layer.first_visible(kEarlier + first);
  }
  const auto parts = greater(std::ssize(plan.lones), 1);
  const int64_t needed = (2 * keys + int64_t{6} * tokens) * s.kv_heads * (s.dk + s.dv) +
                         int64_t{4} * tokens * s.heads * (parts * s.dk + s.dv) +
                         8 * plan.partial_rows * s.dv;
  const double ratio =
      static_cast<double>(profile.total().global_bytes()) / static_cast<double>(needed);
  std::cout << s.heads << " heads of " << s.dk << ", " << tokens << " tokens: " << ratio
            << " of the traffic needed\n";
  EXPECT_LE(ratio, 1.2) << profile;
  EXPECT_EQ(profile.total().bank_conflicts, 0) << profile;
  EXPECT_EQ(profile.host_waits, 0);
}

void expect_lean(const Sizes& s) {
  expect_lean(s, 1);
  expect_lean(s, 128 * s.kv_heads / s.heads);
}

TEST(GpuAttentionCounts, SlidingLayer) { expect_lean({2, 1, 256, 256, 256}); }
TEST(GpuAttentionCounts, FullLayer) { expect_lean({16, 1, 512, 512, 0}); }

TEST(GpuAttentionCounts, LargeListOfOtherHeads) {
  expect_lean({8, 2, 64, 64, 0});
  expect_lean({8, 2, 128, 128, 0});
  expect_lean({16, 1, 576, 512, 0});
}

}  // namespace
}  // namespace tilewright::attention
