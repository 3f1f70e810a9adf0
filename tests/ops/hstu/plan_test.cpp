// Masks as intervals, the tile model, the schedulers and the memory that a plan takes.
#include "ops/hstu/plan.h"

#include <numeric>
#include <set>

#include "ops/hstu/case.h"
#include "ops/hstu/cpu/blocks.h"
#include "ops/hstu/reference.h"

namespace tilewright::hstu {
namespace {

using test::uniform;

constexpr std::array kSchedulers{Scheduler::per_head, Scheduler::even_split, Scheduler::round_robin,
                                 Scheduler::dynamic};

std::vector<int64_t> long_tail(int scale = 1) {
  std::vector<int64_t> lengths(16);
  for (int b = 0; b < 16; ++b) lengths[b] = scale * (2048 / (1 + 7 * b % 16));
  return lengths;
}

Geometry causal(const std::vector<int64_t>& lengths, int heads, int dim) {
  Geometry geometry{{}, {}, heads, dim, dim};
  for (const int64_t length : lengths) {
    geometry.sequences.push_back(
        {.queries = static_cast<int>(length), .length = static_cast<int>(length)});
  }
  return geometry;
}

TEST(HstuMask, IntervalsAndCoversFollowTheRules) {
  std::mt19937 random(5);
  const auto some = [&](int most) {
    return uniform(random, 0, 2) == 0 ? 0 : uniform(random, 0, most);
  };
  for (int round = 0; round < 3000; ++round) {
    const int length = uniform(random, 1, 14);
    Sequence s{0, 0, uniform(random, 1, length), length, some(length), 0};
    MaskRule rule{{round % 2 == 0, some(15), some(15), some(15)}, {}, {}};
    if (round % 5 == 0) rule = {{}, {{-1, 0, 1 + some(5)}}, {}}, s.contexts = some(length);
    if (round % 5 == 1) rule = {{}, {{some(15) - 1, some(15) - 1, 1}}, {}}, s.targets = 0;
    const Mask mask(rule, s);
    const int first = uniform(random, 0, s.queries - 1);
    const Interval rows{first, uniform(random, first + 1, s.queries)};
    const Cover cover = mask.cover(rows);
    for (int j = -1; j <= length; ++j) {
      const Interval key{j, j + 1};
      for (int row = rows.begin; row < rows.end; ++row) {
        const bool visible = j >= 0 && j < length && reference_mask(rule, s, row, j);
        const auto [run, own] = mask.row(row);
        ASSERT_EQ(run.contains(key) || own.contains(key), visible) << "round " << round;
        ASSERT_TRUE(visible ? cover.touches(key) : !cover.full.contains(key)) << "round " << round;
      }
    }
  }
}

TEST(HstuBlocks, EmptyOnesAreSkippedAndFullOnesHaveNoMask) {
  test::HstuCase call({{2304}, 1, 1}, DType::f32);
  call.set("num_targets", {2048});
  const Problem problem = validate(call.inputs(), call.options);
  const Backend backend(DType::f32, active_isa());
  Workspace workspace;
  Arena arena(workspace.reserve(1 << 16));
  int64_t scores = 0, masked = 0;
  BlockWalker(arena, problem, backend, {64, 64}, 16)
      .walk(0, 0, {0, 2304}, {0, 2304}, [&](const Block& block) {
        scores += int64_t{block.rows.size()} * block.keys.size();
        if (block.visible.bits != nullptr) masked += int64_t{block.rows.size()} * block.keys.size();
      });
  // Only the diagonal is masked: 16 rows by 16, 32, 48 and 64 keys in each of 36 blocks.
  EXPECT_EQ(masked, 36 * 16 * 160);
  EXPECT_EQ(scores - masked, (0 + 1 + 2 + 3 + 32 * 4) * 64 * 64);
}

TEST(HstuTiles, AscendGetsThePublishedChoice) {
  const auto tiles = rank_tiles(Machine::ascend_910b(), Footprint::forward(64, 64, 2));
  EXPECT_EQ(std::pair(tiles[0].pinned, tiles[0].streamed), std::pair(256, 256));
  EXPECT_NEAR(352 / tiles[0].intensity, 4.1, 0.05);  // TB/s
  const BlockShape block = choose_block(Machine::ascend_910b(), 64, 2);
  EXPECT_EQ(std::pair(block.rows, block.cols), std::pair(128, 128));
}

TEST(HstuTiles, AscendPinsNoMoreSumsThanItsAccumulatorHolds) {
  const auto pinned = [](const Footprint& footprint) {
    return rank_tiles(Machine::ascend_910b(), footprint)[0].pinned;
  };
  EXPECT_EQ(pinned(Footprint::forward(128, 128, 2)), 128);
  EXPECT_EQ(pinned(Footprint::backward(64, 64, 2)), 128);
  EXPECT_EQ(pinned(Footprint::backward(128, 128, 2)), 64);
}

TEST(HstuTiles, FollowTheCaches) {
  const auto best = [](int64_t l2_bytes, int dim) {
    return rank_tiles(Machine::of({.l2_bytes = l2_bytes}), Footprint::forward(dim, dim, 4))[0];
  };
  EXPECT_LE(best(1 << 20, 128).bytes, 1 << 19);
  EXPECT_GT(best(2 << 20, 128).bytes, 1 << 19);
  EXPECT_EQ(best(1 << 20, 50000).pinned, kMinTileSide);
}

TEST(HstuSchedule, RunsEachTaskOnceAndKeyBlocksInOrder) {
  const Geometry geometry = causal(long_tail(), 3, 64);
  for (const Scheduler scheduler : kSchedulers) {
    const auto plan = plan_backward(geometry, {Machine::of({}), 4, 5, scheduler}, {});
    std::map<std::pair<int, int>, int> blocks_done;
    for (const Task& task : plan.key_tasks.tasks()) {
      ASSERT_EQ(task.block, (blocks_done[{task.sequence, task.heads.begin}]++));
      ASSERT_TRUE(task.worker >= 0 && task.worker < 5);
    }
    ASSERT_EQ(blocks_done.size(), 16U * 3);
    for (const auto& [pair, done] : blocks_done) {
      EXPECT_EQ(done, ceil_div(geometry.sequences[pair.first].length, plan.tiling.keys));
    }
  }
}

TEST(HstuSchedule, DynamicIsNearTheBoundOn24Workers) {
  for (const Geometry& geometry :
       {causal(long_tail(), 4, 64), causal({64, 4096, 64, 64}, 1, 128)}) {
    std::vector<PlanRequest> requests{{Machine::ascend_910b(), 2, 24}};
    for (const int64_t l2_bytes : {512 << 10, 1 << 20, 2 << 20}) {
      for (const int bytes : {2, 4})
        requests.push_back({Machine::of({.l2_bytes = l2_bytes}), bytes, 24});
    }
    for (const PlanRequest& request : requests) {
      const ForwardPlan plan = plan_forward(geometry, request);
      std::array<double, 24> loads{};
      for (const Task& task : plan.schedule.tasks()) loads.at(task.worker) += task.cost;
      const double largest = std::ranges::max(plan.schedule.tasks(), {}, &Task::cost).cost;
      const double mean = std::reduce(loads.begin(), loads.end()) / 24;
      EXPECT_LE(std::ranges::max(loads), 1.1 * std::max(mean, largest));
    }
  }
}

// The workspace does not depend on the mask, so a window of one key keeps this quick.
TEST(HstuMemory, LargeBatchesTakeLessThanTheirInputs) {
  for (const int scale : {1, 10}) {
    test::HstuCase call({long_tail(scale), 1, 64}, DType::f32);
    call.options.max_attn_len = 1;
    call.add_time_bias(128, 10);
    Workspace workspace;
    call.run({.threads = 2, .workspace = &workspace});
    const int64_t inputs = 3 * call.tensors["q"].size() * 4;
    std::cout << scale << " x long-tail, one head: q, k and v take " << (inputs >> 20)
              << " MiB, and the workspace " << (workspace.capacity() >> 20) << " MiB\n";
    EXPECT_LE(workspace.capacity(), inputs + 2 * (8U << 20));
  }
}

}  // namespace
}  // namespace tilewright::hstu
