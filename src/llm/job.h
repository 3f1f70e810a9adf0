// A request on its way through the engine.
#pragma once

#include "llm/cache.h"
#include "llm/sampler.h"

namespace tilewright::llm {

class Job {
 public:
  // Throws Error for a bad value.
  Job(int64_t number, Request request, const CacheLayout& layout, int vocabulary);

  int64_t number() const { return number_; }
  // The prompt and the answer so far. The cache holds all but the pending ones.
  std::span<const Token> tokens() const { return tokens_; }
  int64_t pending() const { return std::ssize(tokens_) - cache.length(); }
  int64_t final_length() const { return prompt_ + request_.max_new_tokens; }
  bool is_done() const { return finish_ != Finish::not_yet; }
  bool has_failed() const { return finish_ == Finish::failed; }

  // The logits of this position and of all later ones are still wanted.
  int64_t first_wanted() const { return reports_prompt() ? reported_ : std::ssize(tokens_) - 1; }
  // The next length after the cache's at which it is to be remembered, or a huge one.
  int64_t next_mark() const;

  // Call once the cache has been recalled.
  void start();
  // Takes the logits of first_wanted(), and overwrites them.
  void consume(const Stages& stages, std::span<float> logits, std::vector<Event>& events);
  // Ends a request that wants nothing computed.
  bool ends_at_once(std::vector<Event>& events);

  Cache cache;

 private:
  bool reports_prompt() const { return request_.scores_prompt || request_.logits != nullptr; }
  Event event(Token token, Finish finish);

  int64_t number_;
  Request request_;
  std::vector<Token> tokens_;
  int64_t prompt_;
  Sampler sampler_;
  int64_t reported_ = 0;  // positions whose logits have been consumed, if it reports its prompt
  int64_t cached_ = -1;
  Finish finish_ = Finish::not_yet;
};

}  // namespace tilewright::llm
