#include "llm/sampler.h"

#include <cmath>

#include "core/dispatch.h"
#include "support/buffer.h"
#include "support/levels.h"

namespace tilewright::llm {
namespace {

class Draws : public test::OnLevel {
 protected:
  static const Stages& stages() { return table_for_width<Stages>(GetParam()); }

  // Tokens 17, 3, 20 and 0 have probabilities 0.4, 0.3, 0.2 and 0.1, and the others none to speak
  // of.
  static std::vector<float> logits() {
    std::vector<float> all(21, -60);
    for (const auto& [token, p] : {std::pair{17, 0.4F}, {3, 0.3F}, {20, 0.2F}, {0, 0.1F}})
      all[token] = 5 + std::log(p);
    return all;
  }

  static Token greedy(const Sampling& sampling, const std::vector<Token>& tokens = {},
                      int generated = 0) {
    std::vector<float> row = logits();
    return Sampler(sampling).choose(stages(), row, tokens, generated);
  }

  static void expect_shares(const Sampling& sampling, std::array<double, 4> expected) {
    constexpr int kDraws = 4000;
    Sampler sampler(sampling);
    std::map<Token, int> counts;
    for (int i = 0; i < kDraws; ++i) {
      std::vector<float> row = logits();
      ++counts[sampler.choose(stages(), row, {}, 0)];
    }
    for (int i = 0; const Token token : {17, 3, 20, 0}) {
      const double p = expected[i++];
      EXPECT_NEAR(1.0 * counts[token] / kDraws, p, 4 * std::sqrt(p * (1 - p) / kDraws)) << token;
    }
    EXPECT_EQ(counts.size(), 4);
  }
};

TEST_P(Draws, DrawsByTheTruncatedProbabilities) {
  expect_shares({.temperature = 1}, {0.4, 0.3, 0.2, 0.1});
  expect_shares({.temperature = 0.5}, {16 / 30.0, 9 / 30.0, 4 / 30.0, 1 / 30.0});
  expect_shares({.temperature = 1e-300}, {1, 0, 0, 0});
  expect_shares({.temperature = 1, .top_k = 2}, {4 / 7.0, 3 / 7.0, 0, 0});
  expect_shares({.temperature = 1, .top_k = 1000}, {0.4, 0.3, 0.2, 0.1});
  expect_shares({.temperature = 1, .top_p = 0.75}, {4 / 9.0, 3 / 9.0, 2 / 9.0, 0});
  expect_shares({.temperature = 1, .top_p = 1e-9}, {1, 0, 0, 0});
  // After top_k, the first two make up 7 / 9.
  expect_shares({.temperature = 1, .top_k = 3, .top_p = 0.75}, {4 / 7.0, 3 / 7.0, 0, 0});
  expect_shares({.temperature = 1, .min_p = 0.6}, {4 / 7.0, 3 / 7.0, 0, 0});
  expect_shares({.logit_bias = {{17, -INFINITY}}, .temperature = 1},
                {0, 3 / 6.0, 2 / 6.0, 1 / 6.0});
}

TEST_P(Draws, PenaltiesCountTheRightTokens) {
  EXPECT_EQ(greedy({}), 17);
  EXPECT_EQ(greedy({.repetition_penalty = 1.2}, {17}), 3);
  EXPECT_EQ(greedy({.presence_penalty = 1}, {17, 0}, 1), 17);  // only the answer counts
  EXPECT_EQ(greedy({.presence_penalty = 0.2}, {17, 17}, 2), 17);
  EXPECT_EQ(greedy({.frequency_penalty = 0.2}, {17, 17}, 2), 3);
}

TEST_P(Draws, ScoresAndRanks) {
  EXPECT_NEAR(log_sum_exp(stages(), logits()), 5, 1e-6);
  const std::vector<float> ties{1, 2, 2, 0};
  EXPECT_EQ(stages().index_of_largest(ties.data(), 4), 1);
  EXPECT_EQ(largest(ties, 3), (std::vector<Scored>{{1, 2}, {2, 2}, {0, 1}}));
}

TEST_P(Draws, TheCapHidesNoOverflow) {
  std::vector<float> row{-1e4, 0, 20, INFINITY};
  stages().soft_cap(row.data(), 4, 30);
  EXPECT_NEAR(row[0], -30, 1e-5);
  EXPECT_NEAR(row[2], 30 * std::tanh(20 / 30.0), 1e-5);
  EXPECT_TRUE(stages().all_finite(row.data(), 3));
  EXPECT_FALSE(stages().all_finite(row.data(), 4));
}

TILEWRIGHT_TEST_ON(test::kWidths, Draws);

}  // namespace
}  // namespace tilewright::llm
