// What the emulator counts of the kernels, beside what their tilings require.
#include "ops/gdn/conv_case.h"
#include "ops/gdn/on_gpu.h"
#include "ops/gdn/rule_case.h"
#include "support/emulator/emulator.h"

namespace tilewright::test {
namespace {

using emulator::Machine;
using emulator::Profile;

constexpr int64_t kDim = 128, kChunk = 64;
constexpr int64_t kStateBytes = kDim * kDim * 4;
constexpr int64_t kTileBytes = kChunk * kDim * 2;  // a chunk of one head's q, k, v or o
// Ten blocks of A, and seven factors for each token.
constexpr int64_t kRecordBytes = 10 * 16 * 16 * 2 + 7 * kChunk * 4;

// Of the second of two calls, so the pool has grown.
Profile profile_of(const RuleCase& call, Layout layout = Layout::dense) {
  Profile profile;
  const auto rule = [&](const DeltaRuleInputs& in, const DeltaRuleOutputs& out,
                        const auto& options) {
    Mirror m;
    const DeltaRuleOutputs outputs{m(out.o), m(out.final_state)};
    const DeltaRuleInputs inputs = mirrored(m, in);
    for (int round = 0; round < 2; ++round)
      profile =
          emulator::profile([&] { gated_delta_rule(inputs, outputs, options, gpu_context()); });
  };
  call.run({rule, {}}, layout);
  return profile;
}

Profile profile_of(const ConvCase& call) {
  Profile profile;
  const auto conv = [&](const CausalConvInputs& in, const CausalConvOutputs& out,
                        const auto& options) {
    // Only x and y are transposed, as in a model.
    const auto dense = [](auto tensor) {
      tensor.strides = {};
      return tensor;
    };
    Mirror m;
    const CausalConvOutputs outputs{m(out.y), m(dense(*out.final_states))};
    const CausalConvInputs inputs{
        m(in.x), m(dense(in.weight)), {}, m(dense(*in.initial_states)), m(in.cu_seqlens)};
    profile = emulator::profile([&] { causal_conv1d(inputs, outputs, options, gpu_context()); });
  };
  call.run({{}, conv}, Layout::swapped);
  return profile;
}

void expect_lean(const Profile& profile, int launches, int64_t required_bytes) {
  const double ratio = static_cast<double>(profile.total().global_bytes()) / required_bytes;
  testing::Test::RecordProperty("traffic" + std::to_string(required_bytes), std::to_string(ratio));
  EXPECT_GE(ratio, 1) << profile;
  EXPECT_LE(ratio, 1.2) << profile;
  EXPECT_EQ(profile.launches, launches);
  EXPECT_EQ(profile.allocations, 0);
  EXPECT_EQ(profile.host_waits, 0);
}

// With two value heads, these numbers of multiprocessors call for these strips.
struct Cut {
  int multiprocessors;
  int64_t strips;
};
constexpr std::array<Cut, 3> kCuts{{{2, 1}, {4, 2}, {8, 4}}};

TEST(CudaDeltaRuleCounts, ThePrefillMovesLittleButItsTilesAndHasNoBankConflicts) {
  constexpr int64_t kChunks = 3, kHeads = 2;
  const RuleCase call({1, kChunks * kChunk, 1, kHeads, kDim, kDim}, DType::bf16);
  for (const auto& [multiprocessors, strips] : kCuts) {
    const Machine machine({.multiprocessors = multiprocessors});
    const Profile profile = profile_of(call);
    const int64_t prepare = 2 * kTileBytes + kHeads * (kChunk * 6 + kRecordBytes);
    const int64_t prefill = kHeads * (2 * kTileBytes + strips * (2 * kTileBytes + kRecordBytes));
    expect_lean(profile, 2, kChunks * (prepare + prefill) + 2 * kHeads * kStateBytes);
    EXPECT_EQ(profile.total().bank_conflicts, 0) << profile;
    // Three full products and two triangular ones for each carrier; six half bands of scores.
    constexpr int64_t kScores = 6 * 32, kCarrier = 3 * 64 + 2 * 20;
    EXPECT_EQ(profile.total().mmas,
              kChunks * (kScores + kHeads * (8 * kCarrier + strips * kScores)));
  }
}

TEST(CudaDeltaRuleCounts, EveryStripWidthGivesTheSameBits) {
  for (const DType dtype : {DType::bf16, DType::f16}) {
    const RuleCase call({1, 130, 1, 2, 120, 125}, dtype);
    const RuleResults first = call.run(on_gpu());
    EXPECT_TRUE(is_close(first, call.expected(), rule_limit(dtype)));
    for (const Cut& cut : kCuts) {
      const Machine machine({.multiprocessors = cut.multiprocessors});
      EXPECT_TRUE(call.run(on_gpu()) == first) << cut.strips;
    }
  }
}

TEST(CudaDeltaRuleCounts, ThePrefillFitsTheSharedMemoryOfSm86) {
  const Machine machine({.capability = 86, .multiprocessors = 1, .shared_bytes = 99 << 10});
  EXPECT_TRUE(is_right({{1, 20, 1, 1, kDim, kDim}, DType::bf16}, on_gpu()));
}

TEST(CudaDeltaRuleCounts, ADecodeStepMovesLittleButItsStates) {
  for (const auto& offsets : {std::vector<int64_t>{}, {0, 1, 2}}) {
    const int64_t batch = offsets.empty() ? 2 : 1;
    const RuleCase call({batch, 2 / batch, 1, 2, kDim, kDim}, DType::bf16, offsets);
    expect_lean(profile_of(call), 1, 2 * (2 * 2 * kStateBytes + (2 + 2 * 2) * kDim * 2));
  }
}

TEST(CudaDeltaRuleCounts, TransposedTensorsAreCopiedInWholeSectors) {
  const RuleCase call({1, kChunk, 1, 1, kDim, kDim}, DType::bf16);
  const emulator::Counts copies = profile_of(call, Layout::reversed).in("restride.cuh");
  EXPECT_EQ(copies.global_bytes(), 4 * 2 * kTileBytes);
  EXPECT_EQ(copies.bank_conflicts, 0);
}

TEST(CudaDeltaRuleCounts, RunningOutOfMemoryLeavesThePoolAsItWas) {
  const RuleCase call({1, 20, 1, 1, 32, 8}, DType::bf16);
  RuleCase starved = call;
  starved.in_place = true;
  const auto rule = [&](const DeltaRuleInputs& in, const DeltaRuleOutputs& out,
                        const auto& options) {
    Mirror m;
    const DeltaRuleOutputs outputs{m(out.o), m(out.final_state)};
    const DeltaRuleInputs inputs = mirrored(m, in);
    gpu::runtime().trim_pool();
    const Machine machine({.memory_bytes = emulator::memory_in_use()});
    EXPECT_TRUE(is_refused([&] { gated_delta_rule(inputs, outputs, options, gpu_context()); },
                           "gated_delta_rule: CUDA cannot allocate"));
    m.fetch();
  };
  EXPECT_TRUE(starved.run({rule, {}}).state == call.tensors.at("initial_state"));
  EXPECT_TRUE(is_right(call, on_gpu()));
}

TEST(CudaCausalConvCounts, MovesLittleButItsInputsAndOutputs) {
  constexpr int64_t kChannels = 512;
  for (const int64_t tokens : {1, 256}) {
    const Profile profile = profile_of(ConvCase(DType::bf16, kChannels, 4, 3, {0, tokens}));
    expect_lean(profile, 1, kChannels * 2 * (2 * tokens + 4 + 2 * 3));
  }
}

}  // namespace
}  // namespace tilewright::test
