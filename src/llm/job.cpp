#include "llm/job.h"

#include <algorithm>
#include <limits>

#include "core/check.h"

namespace tilewright::llm {
namespace {

constexpr int64_t kMaxNewTokens = std::numeric_limits<int32_t>::max();

}  // namespace

Job::Job(int64_t number, Request request, const CacheLayout& layout, int vocabulary)
    : cache(layout),
      number_(number),
      request_(std::move(request)),
      tokens_(std::move(request_.prompt)),
      prompt_(std::ssize(tokens_)),
      sampler_(request_.sampling) {
  const Checker check("generate");
  check.that(prompt_ > 0, "the prompt must have tokens, got none");
  for (const Token token : tokens_)
    check.that(token >= 0 && token < vocabulary, "token ids must be in [0, ", vocabulary, "), got ",
               token);
  check.that(request_.max_new_tokens >= 0 && request_.max_new_tokens <= kMaxNewTokens,
             "max_new_tokens must be in [0, ", kMaxNewTokens, "], got ", request_.max_new_tokens);
  check.that(request_.logprobs >= -1, "logprobs must be at least -1, got ", request_.logprobs);
  check_sampling(request_.sampling, vocabulary);

  // A step ends at each mark, so only those are kept that a later cache could not go back to. The
  // same prompt may come again, and must then run its last token for the logits.
  auto& marks = request_.marks;
  const bool has_state = layout.state_floats > 0;
  const auto is_ring = [&](const CacheLayout::Group& group) { return group.window > 0; };
  if (!has_state && std::ranges::none_of(layout.groups, is_ring)) marks.clear();
  marks.push_back(has_state ? prompt_ - 1 : prompt_);
  if (reports_prompt()) marks.clear();
  std::ranges::sort(marks);
}

int64_t Job::next_mark() const {
  const auto next = std::ranges::upper_bound(request_.marks, cache.length());
  return next != request_.marks.end() ? *next : std::numeric_limits<int64_t>::max();
}

void Job::start() {
  if (cached_ < 0) cached_ = cache.length();
}

Event Job::event(Token token, Finish finish) {
  finish_ = finish;
  return {.request = number_,
          .token = token,
          .finish = finish,
          .cached_tokens = std::max<int64_t>(cached_, 0)};
}

bool Job::ends_at_once(std::vector<Event>& events) {
  if (request_.max_new_tokens == 0 && !reports_prompt())
    events.push_back(event(-1, Finish::length));
  return is_done();
}

void Job::consume(const Stages& stages, std::span<float> logits, std::vector<Event>& events) {
  if (is_done()) return;
  const auto size = static_cast<int>(logits.size());
  if (!stages.all_finite(logits.data(), size)) return events.push_back(event(-1, Finish::failed));
  const int64_t position = first_wanted();
  ++reported_;
  if (request_.logits != nullptr && position < prompt_)
    std::ranges::copy(logits, request_.logits + position * size);
  const bool is_prompt = position + 1 < prompt_;
  if (is_prompt && !request_.scores_prompt) return;
  if (!is_prompt && request_.max_new_tokens == 0)
    return events.push_back(event(-1, Finish::length));

  const bool scores = request_.logprobs >= 0 || is_prompt;
  std::vector<float> own;  // sampling would overwrite the logits that are to be reported
  if (scores && !is_prompt) own.assign(logits.begin(), logits.end());
  if (!is_prompt) {
    tokens_.push_back(
        sampler_.choose(stages, scores ? own : logits, tokens_, std::ssize(tokens_) - prompt_));
  }
  const Token token = tokens_[position + 1];
  const bool stops = !is_prompt && std::ranges::count(request_.stop_tokens, token) > 0;
  const bool is_full = !is_prompt && std::ssize(tokens_) == final_length();
  Event& out = events.emplace_back(event(token, stops     ? Finish::stop
                                                : is_full ? Finish::length
                                                          : Finish::not_yet));
  out.is_prompt = is_prompt;
  if (!scores) return;
  const float shift = log_sum_exp(stages, logits);
  out.logprob = logits[token] - shift;
  out.top = largest(logits, request_.logprobs);
  for (Scored& scored : out.top) scored.second -= shift;
}

}  // namespace tilewright::llm
