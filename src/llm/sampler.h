// From one row of finite logits to a token, or to log-probabilities.
#pragma once

#include <random>
#include <span>

#include "llm/request.h"
#include "llm/stages.h"

namespace tilewright::llm {

using Scored = std::pair<Token, float>;

// The `count` largest values with their indices: the largest first, and the lower index among
// equals.
std::vector<Scored> largest(std::span<const float> values, int64_t count);

// What to subtract from a logit to get its log-probability.
float log_sum_exp(const Stages& stages, std::span<const float> logits);

void check_sampling(const Sampling& sampling, int vocabulary);

// One request's draws, which depend on nothing but its seed and its logits.
class Sampler {
 public:
  explicit Sampler(Sampling sampling) : sampling_(std::move(sampling)), random_(sampling_.seed) {}

  // Overwrites the logits. `tokens` are all so far, of which the last `generated` are the answer.
  Token choose(const Stages& stages, std::span<float> logits, std::span<const Token> tokens,
               int64_t generated);

 private:
  void adjust(std::span<float> logits, std::span<const Token> tokens, int64_t generated) const;
  std::vector<Scored> candidates(std::span<const float> weights, double total) const;

  Sampling sampling_;
  std::mt19937_64 random_;
};

}  // namespace tilewright::llm
