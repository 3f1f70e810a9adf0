// The shared suites on a GPU, and the edges that only its kernels have.
#include "ops/gdn/conv_case.h"
#include "ops/gdn/on_gpu.h"
#include "ops/gdn/plan.h"
#include "ops/gdn/rule_case.h"

namespace tilewright::test {
namespace {

constexpr Place kGpu{std::nullopt, [](std::optional<Isa>, int) { return on_gpu(); }};

INSTANTIATE_TEST_SUITE_P(Cuda, DeltaRule, testing::Values(kGpu));
INSTANTIATE_TEST_SUITE_P(Cuda, CausalConv, testing::Values(kGpu));

// Whether the elements for which `is_spoilt` holds are NaN, and all others as they were.
testing::AssertionResult differs_only(const Buffer& got, const Buffer& clean, auto is_spoilt) {
  for (int64_t i = 0; i < clean.size(); ++i) {
    if (is_spoilt(i) ? std::isnan(got[i]) : got[i] == clean[i]) continue;
    return testing::AssertionFailure() << "element " << i << " is " << got[i];
  }
  return testing::AssertionSuccess();
}

TEST(CudaDeltaRule, GroupsEitherSideOfABlocksWarps) {
  for (const int64_t group : {3, 4, 5})
    EXPECT_TRUE(is_right({{1, 20, 2, 2 * group, 32, 8}, DType::bf16}, on_gpu()));
}

TEST(CudaDeltaRule, KeysEitherSideOfEachLayoutOfTheRecurrence) {
  for (const int64_t dk : {16, 17, 127, 129, 256, 512}) {
    for (const int64_t dv : {12, 13})
      EXPECT_TRUE(is_right({{1, 17, 1, 1, dk, dv}, DType::f16}, on_gpu()));
  }
}

TEST(CudaDeltaRule, LongerKeysAreRefused) {
  const RuleCase call({1, 1, 1, 1, 513, 4}, DType::f32);
  EXPECT_TRUE(is_refused([&] { call.run(on_gpu()); },
                         "gated_delta_rule: q must have dk of at most 512 on a GPU"));
}

TEST(CudaDeltaRule, RaggedSequencesEitherSideOfAChunk) {
  RuleCase call({1, 420, 1, 2, 32, 16}, DType::bf16, {0, 0, 63, 127, 128, 128, 257, 272, 420, 420});
  EXPECT_TRUE(is_right(call, on_gpu()));
  call.kept = 3;
  EXPECT_TRUE(is_right(call, on_gpu()));
}

TEST(CudaDeltaRule, AlignedStridesChangeNoBit) {
  for (const int64_t tokens : {3, 20}) {
    RuleCase call({2, tokens, 1, 2, 32, 24}, DType::bf16);
    call.kept = 2;
    const RuleResults dense = call.run(on_gpu());
    for (const Layout layout : kLayouts) EXPECT_TRUE(dense == call.run(on_gpu(), layout));
  }
}

TEST(CudaDeltaRule, ZeroKeysDoNotOverflowFloat16) {
  RuleCase call({1, 20, 1, 1, 32, 8}, DType::f16);
  for (int64_t i = 0; i < 32; ++i) call.tensors["k"].set(5 * 32 + i, 0);
  call.tensors["v"].set(5 * 8, 1000);
  call.tensors.erase("beta");
  EXPECT_TRUE(is_right(call, on_gpu()));
}

TEST(CudaDeltaRule, ANanStaysWithinItsSequenceAndOutOfEarlierChunks) {
  RuleCase call({1, 130, 1, 1, 32, 8}, DType::bf16, {0, 20, 110, 130});
  const RuleResults clean = call.run(on_gpu());
  for (const char* name : {"k", "g"}) {
    RuleCase spoilt = call;
    Buffer& tensor = spoilt.tensors[name];
    tensor.set(tensor.size() / 130 * 84, NAN);
    const RuleResults got = spoilt.run(on_gpu());
    EXPECT_TRUE(differs_only(got.o, clean.o, [](int64_t i) { return i / 8 >= 84 && i / 8 < 110; }));
    EXPECT_TRUE(differs_only(got.state, clean.state, [](int64_t i) { return i / 256 == 1; }));
  }
}

TEST(CudaDeltaRule, AnIndexOutsideThePoolGivesNanAndWritesNoState) {
  RuleCase call({1, 42, 1, 1, 32, 8}, DType::bf16, {0, 20, 22, 42});
  call.in_place = true;
  const RuleResults clean = call.run(on_gpu());
  call.tensors["state_indices"] = Buffer::integers(std::array<int64_t, 3>{-1, 3, 2});
  const RuleResults got = call.run(on_gpu());
  EXPECT_TRUE(differs_only(got.o, clean.o, [](int64_t i) { return i / 8 < 22; }));
  for (int64_t i = 0; i < got.state.size(); ++i)
    ASSERT_EQ(got.state[i], (i / 256 < 2 ? call.tensors["initial_state"] : clean.state)[i]) << i;
}

TEST(CudaDeltaRule, OffsetsOutsideTheTokensAreClamped) {
  RuleCase call({1, 90, 1, 1, 32, 8}, DType::bf16, {0, 70, 90, 90});
  const RuleResults clean = call.run(on_gpu());
  call.tensors["cu_seqlens"] =
      Buffer::integers(std::array<int64_t, 4>{-5, 70, int64_t{1} << 40, 1000});
  EXPECT_TRUE(call.run(on_gpu()) == clean);
  // Offsets that decrease have no meaning. The first sequence still has, and nothing may fault.
  call.tensors["cu_seqlens"] = Buffer::integers(std::array<int64_t, 4>{0, 70, 90, 3});
  EXPECT_EQ(call.run(on_gpu()).o[0], clean.o[0]);
}

TEST(CudaDeltaRule, TensorsOnTheHostAreRefused) {
  const RuleCase call({1, 4, 1, 1, 4, 4}, DType::f32, {0, 4});
  const BackEnd mixed{[](const DeltaRuleInputs& in, const auto& out, const auto& options) {
                        Mirror m;
                        DeltaRuleInputs inputs = mirrored(m, in);
                        inputs.cu_seqlens = in.cu_seqlens;
                        gated_delta_rule(inputs, {m(out.o)}, options, gpu_context());
                      },
                      {}};
  EXPECT_TRUE(is_refused([&] { call.run(mixed); }, "cu_seqlens must be on cuda:0, as q is"));
}

TEST(CudaDeltaRule, LargeCaseOfManyChunks) {
  EXPECT_TRUE(is_right({{2, 1025, 2, 8, 128, 128}, DType::bf16}, on_gpu()));
  EXPECT_TRUE(is_right({{1, 1025, 1, 2, 128, 128}, DType::f16}, on_gpu()));
}

TEST(CudaCausalConv, AnIndexOutsideThePoolGivesNanAndWritesNoState) {
  for (const Layout layout : {Layout::dense, Layout::swapped}) {
    ConvCase call(DType::bf16, 2, 4, 3, {0, 5, 6, 9});
    const auto [y, states] = call.run(on_gpu(), layout);
    call.tensors["state_indices"] = Buffer::integers(std::array<int64_t, 3>{-1, 3, 2});
    const auto got = call.run(on_gpu(), layout);
    EXPECT_TRUE(differs_only(got[0], y, [](int64_t i) { return i % 9 < 3 || i % 9 == 5; }));
    for (int64_t i = 0; i < states.size(); ++i)
      ASSERT_EQ(got[1][i], (i / 6 < 2 ? call.tensors["initial_states"] : states)[i]) << i;
  }
}

TEST(CudaDeltaRulePlan, NarrowsTheStripsOnlyForIdleMultiprocessors) {
  const auto width = [](int64_t batch, int64_t tokens, int64_t heads,
                        int shared_bytes = 227 << 10) {
    const Array q{nullptr, DType::bf16, {batch, tokens, heads, 128}, {}};
    const gpu::Facts h100{"H100", 90, 132, shared_bytes};
    return gdn::make_plan({q, q, q, {}, {batch, tokens}, {}}, h100).width;
  };
  EXPECT_EQ(width(1, 32768, 8), 32);
  EXPECT_EQ(width(4, 8192, 8), 32);
  EXPECT_EQ(width(1, 8192, 64), 64);
  EXPECT_EQ(width(4, 8192, 32), 128);
  EXPECT_EQ(width(4, 8192, 32, 99 << 10), 64);
  EXPECT_EQ(width(64, 1, 32), 0);
}

}  // namespace
}  // namespace tilewright::test
