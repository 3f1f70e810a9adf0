#include "ops/gdn/plan.h"
#include "ops/gdn/rule_case.h"
#include "support/levels.h"

namespace tilewright::test {
namespace {

auto on_levels(std::span<const Isa> levels) {
  std::vector<Place> places;
  for (const Isa isa : levels) {
    places.push_back({isa, [](std::optional<Isa> level, int threads) {
                        return on_cpu({.threads = threads, .max_isa = level});
                      }});
  }
  return testing::ValuesIn(places);
}

std::string label(const testing::TestParamInfo<Place>& info) {
  return level_label({*info.param.level, info.index});
}

INSTANTIATE_TEST_SUITE_P(Level, DeltaRule, on_levels(kFloatLevels), label);
INSTANTIATE_TEST_SUITE_P(Level, CausalConv, on_levels(kBf16Levels), label);

TEST(DeltaRulePlan, SplitsAHeadOnlyForIdleThreads) {
  const auto tasks = [](int64_t heads, int threads) {
    const Array q{nullptr, DType::bf16, {1, 4096, heads, 128}, {}};
    const gdn::Plan plan = gdn::make_plan({.q = q,
                                           .k = q,
                                           .v = q,
                                           .o = {},
                                           .batch = {},
                                           .options = {},
                                           .sequences = {{0, 0, 0, 4096, 0}}},
                                          threads, 1 << 20);
    return heads * plan.tasks_per_key_head;
  };
  EXPECT_EQ(tasks(4, 2), 4);
  EXPECT_EQ(tasks(1, 2), 2);
  EXPECT_EQ(tasks(4, 16), 16);
}

TEST(DeltaRuleMemory, LargeInputsTakeNoMoreScratch) {
  const auto scratch = [](int64_t tokens) {
    Workspace workspace;
    RuleCase({1, tokens, 1, 1, 16, 16}, DType::bf16)
        .run(on_cpu({.threads = 1, .workspace = &workspace}));
    return workspace.capacity();
  };
  EXPECT_EQ(scratch(64), scratch(100'000));
}

}  // namespace
}  // namespace tilewright::test
