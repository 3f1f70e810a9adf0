// What the engine is asked for, and what it reports.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace tilewright::llm {

using Token = std::int32_t;

// In the order in which they apply. A temperature of 0 takes the largest logit after the penalties.
struct Sampling {
  std::vector<std::pair<Token, float>> logit_bias = {};  // -infinity suppresses a token
  // Divides the positive logits, and multiplies the negative ones, of all tokens so far.
  double repetition_penalty = 1;
  // Subtracted from the logits of generated tokens: once, and once for each time.
  double presence_penalty = 0, frequency_penalty = 0;
  double temperature = 0;
  std::int64_t top_k = -1;  // -1 for all
  double top_p = 1;         // keeps a token if the likelier ones sum to less than this
  double min_p = 0;         // keeps a token that has this share of the likeliest one's probability
  std::uint64_t seed = 0;
};

struct Request {
  std::vector<Token> prompt;  // not empty
  std::int64_t max_new_tokens = 0;
  std::vector<Token> stop_tokens = {};
  Sampling sampling = {};
  // -1: none. Otherwise events have their token's log-probability, and this many of the likeliest
  // tokens with theirs. These are the model's own, before any of Sampling.
  int logprobs = -1;
  bool scores_prompt = false;  // prompt tokens but the first get events too
  float* logits = nullptr;     // room for [prompt][vocabulary], or null
  // Lengths of prefixes that later prompts are likely to share, such as the ends of messages. Rings
  // and delta-rule states cannot be rewound, so they are remembered at these.
  std::vector<std::int64_t> marks = {};
};

// `failed` means that the logits were not finite.
enum class Finish : std::uint8_t { not_yet, stop, length, failed };

// A request's last event, and only that, has a `finish`. A stop token is reported like any other.
struct Event {
  std::int64_t request;
  Token token = -1;  // -1 in a last event that has none
  bool is_prompt = false;
  float logprob = 0;
  std::vector<std::pair<Token, float>> top = {};
  Finish finish = Finish::not_yet;
  std::int64_t cached_tokens = 0;  // of the prompt, that were not computed again
};

}  // namespace tilewright::llm
