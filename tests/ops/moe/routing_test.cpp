// The choice of experts in the cases that peers have got wrong, and bad arguments.
#include <cmath>

#include "ops/moe/case.h"
#include "support/levels.h"

namespace tilewright {
namespace {

using test::Buffer;
using test::MoeCase;
using Values = std::vector<double>;

class MoeRouting : public test::OnLevel {
 protected:
  // One token with these logits, scored by sigmoid.
  static test::Routing choose(const Values& logits, const Values& bias, MoeOptions options) {
    const int64_t experts = std::ssize(logits);
    MoeCase setup({1, 1, experts, options.top_k}, DType::f32);
    setup.options = options;
    setup.options.scoring = Scoring::sigmoid;
    setup.tensors["w_router"] = Buffer::of(DType::f32, {experts, 1}, logits);
    if (!bias.empty()) setup.tensors["bias"] = Buffer::of(DType::f32, {experts}, bias);
    return route(setup.layer(context()), Buffer::of(DType::f32, {1, 1}, Values{1}), options.top_k,
                 context());
  }
};

TEST_P(MoeRouting, MatchesTheFormula) {
  for (const Scoring scoring : {Scoring::softmax, Scoring::sigmoid}) {
    MoeCase setup({9, 1, 51, 5}, DType::f32);
    setup.options = {5, Activation::silu, scoring, 17, 4, scoring == Scoring::sigmoid, 1.5};
    const Buffer x = setup.tokens(20);
    const auto [ids, weights] = route(setup.layer(context()), x, 5, context());
    const moe::Reference expected = setup.expected(x);
    ASSERT_GT(std::ranges::min(expected.margins), 1e-6);
    EXPECT_EQ(ids.values(), expected.ids);
    EXPECT_TRUE(is_close(weights, expected.weights, 2e-6));
  }
}

TEST_P(MoeRouting, TiesGoToTheLowerIndex) {
  Values logits(40, 0.5);
  logits[37] = logits[20] = 0.7;
  EXPECT_EQ(choose(logits, {}, {4}).ids.values(), (Values{20, 37, 0, 1}));
  // These logits differ, but all their scores are exactly 1.
  EXPECT_EQ(choose({0, 30, 90, 50}, {}, {2}).ids.values(), (Values{1, 2}));
  EXPECT_EQ(choose({0, 0, 1, 2, 2, 1}, {}, {.top_k = 2, .n_group = 3}).ids.values(),
            (Values{3, 2}));
}

TEST_P(MoeRouting, MaskedGroupsLoseToNegativeChoices) {
  EXPECT_EQ(choose({0, 0, 1, 2}, {-9, -9, -5, -5}, {.top_k = 2, .n_group = 2}).ids.values(),
            (Values{3, 2}));
}

TEST_P(MoeRouting, ALargeBiasKeepsTinyScores) {
  const auto [ids, weights] = choose({-18, -19, 0}, {12, 11, 0}, {2});
  EXPECT_EQ(ids.values(), (Values{0, 1}));
  EXPECT_TRUE(is_close(weights, Values{1 / (1 + std::exp(-1)), 1 / (1 + std::exp(1))}, 1e-5));
}

TILEWRIGHT_TEST_ON(test::kWidths, MoeRouting);

testing::AssertionResult refuses(const std::function<void(MoeCase&)>& spoil,
                                 std::string_view text) {
  MoeCase setup({4, 3, 6, 2, 5}, DType::i8);
  const Buffer x = setup.tokens(2);
  spoil(setup);
  return test::is_refused([&] { forward(setup.layer({}), x, {}); }, text);
}

TEST(MoeValidate, Options) {
  const auto with = [](MoeOptions options) {
    return [=](MoeCase& setup) { setup.options = options; };
  };
  EXPECT_TRUE(refuses(with({7}), "top_k must be in [1, 6]"));
  EXPECT_TRUE(refuses(with({.top_k = 2, .n_group = 4}), "n_group must divide the 6 experts"));
  EXPECT_TRUE(refuses(with({.top_k = 1, .n_group = 6}), "n_group must leave at least 2"));
  EXPECT_TRUE(refuses(with({.top_k = 2, .n_group = 2, .topk_group = 3}), "topk_group must be in"));
  EXPECT_TRUE(refuses(with({.top_k = 3, .n_group = 3}), "top_k must be at most the 2 experts"));
}

TEST(MoeValidate, Tensors) {
  const auto with = [](const char* name, DType dtype, Dims shape) {
    return [=](MoeCase& setup) { setup.tensors[name] = {dtype, shape}; };
  };
  const auto without = [](const char* name) {
    return [=](MoeCase& setup) { setup.tensors.erase(name); };
  };
  EXPECT_TRUE(refuses(with("w_down", DType::i8, {6, 3, 4}),
                      "w_down must have shape [E = 6, D = 4, H = 3]"));
  EXPECT_TRUE(refuses(with("w_up", DType::f32, {6, 3, 4}), "w_up must be int8, got float32"));
  EXPECT_TRUE(refuses(with("w_router", DType::f32, {5, 4}), "w_router must have shape"));
  EXPECT_TRUE(refuses(with("s_gate", DType::f32, {6, 4}), "s_gate must have shape [E = 6, H = 3]"));
  EXPECT_TRUE(refuses(with("sh_s_up", DType::f32, {4}), "sh_s_up must have shape"));
  EXPECT_TRUE(refuses(without("s_down"), "s_down must be given with int8 weights"));
  EXPECT_TRUE(refuses(without("sh_up"), "got no sh_up"));
  EXPECT_TRUE(refuses(without("w_router"), "routing needs w_router"));
}

}  // namespace
}  // namespace tilewright
