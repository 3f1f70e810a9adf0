// Whole models on a GPU against the CPU in f32. Python's tests compare with transformers.
#include "llm/random_model.h"
#include "support/buffer.h"

namespace tilewright::test {
namespace {

constexpr Device kGpu{Device::Kind::cuda, 0};
constexpr int64_t kCacheBytes = 1 << 24;

class Models : public testing::TestWithParam<bool> {
 protected:
  static ModelShape shape() {
    ModelShape tiny = kTinyGemma;
    tiny.delta_nets = GetParam();
    return tiny;
  }

  static void check(const std::vector<int>& lengths, const llm::EngineOptions& options,
                    std::initializer_list<int> streamed) {
    const auto expected = logits_of(RandomModel(shape()), {1, 512, kCacheBytes}, lengths);
    const auto resident = logits_of(RandomModel(shape(), {kGpu}), options, lengths);
    EXPECT_LE(distance(resident, expected), kLogitBound);
    for (const int layers : streamed) {
      EXPECT_TRUE(logits_of(RandomModel(shape(), {kGpu, layers}), options, lengths) == resident)
          << layers << " streamed layers";
    }
  }
};

TEST_P(Models, MeetTheBoundBatchedAndStreamed) { check({23, 1, 9}, {3, 16, kCacheBytes}, {3}); }

TEST_P(Models, LargePromptsWrapTheirRings) { check({200, 65, 19}, {2, 48, kCacheBytes}, {1, 4}); }

// The second request writes into a copy of the first's last page, or of its state.
TEST_P(Models, ARememberedPrefixGivesTheSameAnswer) {
  const RandomModel made(shape(), {kGpu});
  llm::Engine engine(made.model, {1, 16, kCacheBytes});
  const llm::Request request{random_prompt(6, shape().vocabulary), 3};
  const auto first = run_all(engine, {request});
  const int64_t computed = engine.statistics().computed_tokens;
  EXPECT_EQ(run_all(engine, {request}), first);
  EXPECT_EQ(engine.statistics().computed_tokens - computed, 3);
}

INSTANTIATE_TEST_SUITE_P(DeltaNets, Models, testing::Bool());

TEST(Devices, APartForAnotherDeviceIsRefused) {
  EXPECT_TRUE(is_refused([] { llm::Norm({1}, 0).on(kGpu); }, "must be made for cuda:0"));
}

}  // namespace
}  // namespace tilewright::test
