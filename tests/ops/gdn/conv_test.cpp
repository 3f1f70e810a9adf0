#include "ops/gdn/conv_case.h"
#include "support/vectors.h"

namespace tilewright::test {
namespace {

void check_conv(const ConvCase& call) {
  const auto [y, states] = call.expected();
  const auto dense = call.run(CausalConv::back_end(1));
  EXPECT_TRUE(is_close(dense[0], y.values(), tolerance(y.array().dtype) / 2));
  EXPECT_TRUE(dense[1] == states);
  for (const Layout layout : kLayouts)
    EXPECT_TRUE(dense == call.run(CausalConv::back_end(3), layout));
}

TEST_P(CausalConv, SequencesShorterAndLongerThanTheWindow) {
  for (const DType dtype : kFloatTypes) check_conv({dtype, 70, 4, 3, {0, 0, 1, 3, 6, 10, 30}});
}

TEST_P(CausalConv, OtherWidthsAndLongerStates) {
  check_conv({DType::f32, 5, 1, 0, {0, 3}});
  check_conv({DType::f32, 17, 2, 1, {0, 1, 9}});
  check_conv({DType::bf16, 17, 4, 6, {0, 2, 9}});
  check_conv({DType::f32, 3, 20, 19, {0, 5, 40}});
  check_conv({DType::bf16, 18, 3, 4, {0, 1, 9}});
  check_conv({DType::f32, 0, 4, 3, {0, 5}});
}

TEST_P(CausalConv, SequencesEitherSideOfAGpusRun) {
  check_conv({DType::f16, 6, 4, 4, {0, 63, 127, 127, 192, 259, 400}});
}

TEST_P(CausalConv, LargeEnoughForSeveralBandsAndTiles) {
  check_conv({DType::bf16, 1100, 4, 3, {0, 9}});
  check_conv({DType::bf16, 18, 4, 3, {0, 1100}});
}

TEST_P(CausalConv, StartsFromZerosWithoutBiasOrActivation) {
  ConvCase call(DType::f16, 20, 4, 3, {0, 2, 9});
  call.tensors.erase("initial_states");
  call.tensors.erase("bias");
  call.options.silu = false;
  check_conv(call);
}

TEST_P(CausalConv, UpdatesOnlyTheNamedRowsOfAPool) {
  ConvCase call(DType::bf16, 20, 4, 4, {0, 1, 9});
  std::mt19937 random(1);
  call.tensors["initial_states"] = Buffer::normal(random, DType::bf16, {4, 20, 4});
  call.tensors["state_indices"] = Buffer::integers(std::array<int64_t, 2>{3, 1});
  check_conv(call);
}

TEST_P(CausalConv, MatchesThePeers) {
  static const auto kFiles = read_vectors("gdn");
  if (kFiles.empty()) GTEST_SKIP() << "no convolution vectors; set TILEWRIGHT_VECTORS";
  for (const VectorFile& file : kFiles) {
    if (file.text.at("op") != "causal_conv1d") continue;
    const Buffer &expected = file.tensors.at("y"), &final_states = file.tensors.at("final_states");
    ConvCase call;
    call.tensors = file.tensors;
    call.states = {final_states.array().dtype, final_states.shape()};
    call.options.silu = file.text.contains("activation");
    const auto [y, states] = call.run(back_end());
    EXPECT_TRUE(states == final_states) << file.name;
    EXPECT_TRUE(elements_are_close(y, expected, file));
  }
}

}  // namespace
}  // namespace tilewright::test
