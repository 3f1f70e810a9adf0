#include <cmath>

#include "ops/gdn/reference.h"
#include "support/levels.h"
#include "support/strides.h"
#include "support/vectors.h"

namespace tilewright {
namespace {

using test::Buffer;
using test::LaidOut;
using test::Layout;

struct ConvCase {
  ConvCase() = default;
  ConvCase(DType dtype, int64_t channels, int64_t width, int64_t kept,
           const std::vector<int64_t>& offsets) {
    std::mt19937 random(3);
    const int64_t n = std::ssize(offsets) - 1;
    tensors = {{"x", Buffer::normal(random, dtype, {1, channels, offsets.back()})},
               {"weight", Buffer::normal(random, DType::bf16, {channels, width}, 0.5)},
               {"bias", Buffer::normal(random, DType::f32, {channels})},
               {"initial_states", Buffer::normal(random, dtype, {n, channels, kept})},
               {"cu_seqlens", Buffer::integers(offsets)}};
    states = {dtype, {n, channels, kept}};
  }

  // y and the states, from the operator or, without a context, from the reference.
  std::array<Buffer, 2> run(const std::optional<Context>& context,
                            Layout layout = Layout::dense) const {
    std::map<std::string, LaidOut> given;
    for (const auto& [name, values] : tensors) given.try_emplace(name, values, layout);
    const auto optional = [&](const char* name) -> std::optional<ConstTensor> {
      if (!given.contains(name)) return std::nullopt;
      return given.at(name).tensor();
    };
    const Array x = tensors.at("x").array();
    LaidOut y({x.dtype, x.shape}, layout), fresh(states, layout);
    LaidOut& final_states = given.contains("state_indices") ? given.at("initial_states") : fresh;
    const CausalConvInputs inputs{*optional("x"),         *optional("weight"),
                                  optional("bias"),       optional("initial_states"),
                                  optional("cu_seqlens"), optional("state_indices")};
    const CausalConvOutputs outputs{y.tensor(), final_states.tensor()};
    if (context) {
      causal_conv1d(inputs, outputs, options, *context);
    } else {
      gdn::reference(gdn::validate(inputs, outputs, options));
    }
    return {y.dense(), final_states.dense()};
  }

  std::map<std::string, Buffer> tensors;
  Buffer states;
  CausalConvOptions options{.silu = true};
};

class CausalConv : public test::OnLevel {
 protected:
  static void check(const ConvCase& call) {
    const auto [y, states] = call.run(std::nullopt);
    const auto dense = call.run(context(1));
    EXPECT_TRUE(is_close(dense[0], y.values(), test::tolerance(y.array().dtype) / 2));
    EXPECT_TRUE(dense[1] == states);
    for (const Layout layout : test::kLayouts) EXPECT_TRUE(dense == call.run(context(3), layout));
  }
};

TEST_P(CausalConv, SequencesShorterAndLongerThanTheWindow) {
  for (const DType dtype : test::kFloatTypes) check({dtype, 70, 4, 3, {0, 0, 1, 3, 6, 10, 30}});
}

TEST_P(CausalConv, OtherWidthsAndLongerStates) {
  check({DType::f32, 5, 1, 0, {0, 3}});
  check({DType::f32, 17, 2, 1, {0, 1, 9}});
  check({DType::bf16, 17, 4, 6, {0, 2, 9}});
  check({DType::f32, 3, 20, 19, {0, 5, 40}});
  check({DType::f32, 0, 4, 3, {0, 5}});
}

TEST_P(CausalConv, LargeEnoughForSeveralBandsAndTiles) {
  check({DType::bf16, 1100, 4, 3, {0, 9}});
  check({DType::bf16, 18, 4, 3, {0, 1100}});
}

TEST_P(CausalConv, StartsFromZerosWithoutBiasOrActivation) {
  ConvCase call(DType::f16, 20, 4, 3, {0, 2, 9});
  call.tensors.erase("initial_states");
  call.tensors.erase("bias");
  call.options.silu = false;
  check(call);
}

TEST_P(CausalConv, UpdatesOnlyTheNamedRowsOfAPool) {
  ConvCase call(DType::bf16, 20, 4, 4, {0, 1, 9});
  std::mt19937 random(1);
  call.tensors["initial_states"] = Buffer::normal(random, DType::bf16, {4, 20, 4});
  call.tensors["state_indices"] = Buffer::integers(std::array<int64_t, 2>{3, 1});
  check(call);
}

TEST_P(CausalConv, MatchesThePeers) {
  static const auto kFiles = test::read_vectors("gdn");
  if (kFiles.empty()) GTEST_SKIP() << "no convolution vectors; set TILEWRIGHT_VECTORS";
  for (const test::VectorFile& file : kFiles) {
    if (file.text.at("op") != "causal_conv1d") continue;
    const Buffer &expected = file.tensors.at("y"), &final_states = file.tensors.at("final_states");
    ConvCase call;
    call.tensors = file.tensors;
    call.states = {final_states.array().dtype, final_states.shape()};
    call.options.silu = file.text.contains("activation");
    const auto [y, states] = call.run(context());
    EXPECT_TRUE(states == final_states) << file.name;
    for (int64_t i = 0; i < y.size(); ++i) {
      ASSERT_NEAR(y[i], expected[i],
                  file.numbers.at("atol") + file.numbers.at("rtol") * std::fabs(expected[i]));
    }
  }
}

TILEWRIGHT_TEST_ON((std::array{Isa::portable, Isa::avx2, Isa::avx512, Isa::avx512_bf16}),
                   CausalConv);

}  // namespace
}  // namespace tilewright
