// Attention's kernels against its FP64 formula.
#include <numeric>

#include "ops/attention/gpu_plan.h"
#include "ops/attention/on_gpu.h"

namespace tilewright::attention {
namespace {

using test::gpu_context;

const double kLimit = test::tolerance(DType::bf16) / 2;  // the CPU's

void check_chunks(Sizes sizes, const std::vector<int>& chunks) {
  SCOPED_TRACE(testing::Message() << sizes.heads << " heads of " << sizes.dk << ", window "
                                  << sizes.window);
  GpuCase c(sizes, std::accumulate(chunks.begin(), chunks.end(), 0));
  GpuPages pages(c.layer);
  for (int row = 0; const int count : chunks) {
    attend(c.layer, std::array{pages.extend(row, count)}, c.operands, gpu_context());
    c.on_gpu.fetch();
    row += count;
  }
  EXPECT_TRUE(is_close(c.out, c.expected(), kLimit));
}

TEST(GpuAttention, ChunksEitherSideOfEachEdge) { chunks_either_side_of_each_edge(check_chunks); }
TEST(GpuAttention, GroupsOfAnySize) { groups_of_any_size(check_chunks); }
TEST(GpuAttention, WindowsWhoseRingsWrap) { windows_whose_rings_wrap(check_chunks); }
TEST(GpuAttention, HugeScoresDoNotOverflow) { huge_scores(check_chunks); }
TEST(GpuAttention, LargeHeads) { large_heads(check_chunks); }
TEST(GpuAttention, LargeContextsAreCutIntoParts) { large_contexts(check_chunks); }

TEST(GpuAttention, EveryShapeOfHead) {
  for (const HeadShape& shape : kHeadShapes) {
    check_chunks({2, 2, shape.key_dim, shape.value_dim, 20, 0.05F}, {35, 1});
    check_chunks({1, 1, shape.key_dim - 31, shape.value_dim - 3, 0, 0.05F}, {66, 1});
  }
}

TEST(GpuAttention, GroupsOfSeveralBlocksAreMerged) { check_chunks({38, 2, 8, 8, 0}, {65, 1}); }

// Row r is token r of each sequence that has it, so all of them have one expected result.
TEST(GpuAttention, SequencesShareACallAndLayersACache) {
  GpuCase c({4, 2, 16, 24, 100}, 150);
  std::vector<GpuPages> sequences(4, GpuPages(c.layer));
  const std::array<std::pair<int, int>, 4> kNext{{{149, 1}, {0, 70}, {70, 1}, {71, 78}}};
  std::vector<Segment> segments;
  for (auto pages = sequences.begin(); const auto& [first, count] : kNext) {
    attend(c.layer, std::array{pages->extend(0, first)}, c.operands, gpu_context());
    c.on_gpu.fetch();
    segments.push_back(pages++->extend(first, count));
  }
  for (const bool borrows : {false, true}) {
    Operands operands = c.operands;
    Buffer out(DType::f32, c.out.shape());
    test::Mirror on_gpu;
    operands.out.data = static_cast<float*>(on_gpu(out.tensor()).data);
    if (borrows) operands.k = operands.v = {};
    attend(c.layer, segments, operands, gpu_context());
    on_gpu.fetch();
    EXPECT_TRUE(is_close(out, c.expected(), kLimit)) << borrows;
  }
}

TEST(GpuAttention, PartialResultsStayWithinTheirBound) {
  const CacheLayer layer = gpu_layer({16, 1, 512, 512, 0});
  std::vector<std::byte> page(256 + layer.bytes());
  const std::vector<std::byte*> pages(2048, page.data());
  for (const int tokens : {1, 5, 200, 600}) {
    const std::vector<Segment> segments(tokens, {0, 1, 2048 * kPageTokens - 1, pages.data(), 0});
    const GpuPlan plan(layer, segments, {{}, {}, {}, {}, 16, 1});
    EXPECT_GE(plan.lones.size(), 128U);
    EXPECT_LE(4 * plan.partial_rows * 513 + std::ssize(plan.lones) * int64_t{sizeof(GpuTask)},
              gpu_scratch_bytes(layer, 16, tokens));
  }
}

TEST(GpuAttention, CachesWithoutAKernelAreRefused) {
  EXPECT_TRUE(test::is_refused([] { gpu_layer({1, 1, 64, 513, 0}); }, "got 64 and 513"));
  EXPECT_TRUE(test::is_refused(
      [] { CacheLayer(DType::f32, Isa::portable, 1, 8, 8, 0, 0, {Device::Kind::cuda}); },
      "must be bf16"));
}

}  // namespace
}  // namespace tilewright::attention
