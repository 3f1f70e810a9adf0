#include "llm/sampler.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"

namespace tilewright::llm {
namespace {

bool is_better(const Scored& a, const Scored& b) {
  return a.second > b.second || (a.second == b.second && a.first < b.first);
}

double sum_of(std::span<const Scored> scored) {
  double sum = 0;
  for (const auto& [token, weight] : scored) sum += weight;
  return sum;
}

// Calls visit(token, times) once for each token that occurs.
void for_each_distinct(std::span<const Token> tokens, const auto& visit) {
  std::vector<Token> sorted(tokens.begin(), tokens.end());
  std::ranges::sort(sorted);
  for (auto first = sorted.begin(); first != sorted.end();) {
    const auto end = std::upper_bound(first, sorted.end(), *first);
    visit(*first, end - first);
    first = end;
  }
}

}  // namespace

// A heap with the worst on top, which nearly every value fails to beat.
std::vector<Scored> largest(std::span<const float> values, int64_t count) {
  std::vector<Scored> heap;
  for (Token i = 0; i < std::ssize(values) && count > 0; ++i) {
    if (std::ssize(heap) == count) {
      if (values[i] <= heap[0].second) continue;
      std::ranges::pop_heap(heap, is_better);
      heap.pop_back();
    }
    heap.emplace_back(i, values[i]);
    std::ranges::push_heap(heap, is_better);
  }
  std::ranges::sort_heap(heap, is_better);
  return heap;
}

float log_sum_exp(const Stages& stages, std::span<const float> logits) {
  const auto size = static_cast<int>(logits.size());
  const float top = logits[stages.index_of_largest(logits.data(), size)];
  return static_cast<float>(top +
                            std::log(stages.sum_of_exp(logits.data(), size, top, 1, nullptr)));
}

void check_sampling(const Sampling& s, int vocabulary) {
  const Checker check("generate");
  check.that(s.temperature >= 0 && s.temperature <= 1e30,
             "temperature must be at least 0 and finite, got ", s.temperature);
  check.that(s.top_k == -1 || s.top_k >= 1, "top_k must be -1 or at least 1, got ", s.top_k);
  check.that(s.top_p > 0 && s.top_p <= 1, "top_p must be in (0, 1], got ", s.top_p);
  check.that(s.min_p >= 0 && s.min_p <= 1, "min_p must be in [0, 1], got ", s.min_p);
  check.that(s.repetition_penalty >= 1e-6 && s.repetition_penalty <= 1e6,
             "repetition_penalty must be in [1e-6, 1e6], got ", s.repetition_penalty);
  for (const double penalty : {s.presence_penalty, s.frequency_penalty})
    check.that(std::fabs(penalty) <= 1e6, "a penalty must be in [-1e6, 1e6], got ", penalty);
  for (const auto& [token, bias] : s.logit_bias) {
    check.that(token >= 0 && token < vocabulary, "logit_bias must name tokens in [0, ", vocabulary,
               "), got ", token);
    check.that(bias <= 1e6F, "logit_bias must be at most 1e6, got ", bias);
  }
}

void Sampler::adjust(std::span<float> logits, std::span<const Token> tokens,
                     int64_t generated) const {
  for (const auto& [token, bias] : sampling_.logit_bias) logits[token] += bias;
  if (const auto penalty = static_cast<float>(sampling_.repetition_penalty); penalty != 1) {
    for_each_distinct(tokens, [&](Token token, int64_t /*times*/) {
      logits[token] = logits[token] > 0 ? logits[token] / penalty : logits[token] * penalty;
    });
  }
  if (sampling_.presence_penalty == 0 && sampling_.frequency_penalty == 0) return;
  for_each_distinct(tokens.last(generated), [&](Token token, int64_t times) {
    logits[token] -=
        static_cast<float>(sampling_.presence_penalty + times * sampling_.frequency_penalty);
  });
}

// The largest weight is 1, and all sum to `total`.
std::vector<Scored> Sampler::candidates(std::span<const float> weights, double total) const {
  std::vector<Scored> kept;
  if (sampling_.top_k > 0) {
    kept = largest(weights, sampling_.top_k);
    total = sum_of(kept);
  } else {
    // Weights below this sum to less than top_p leaves out, so only the others need sorting.
    const double floor =
        std::max((1 - sampling_.top_p) * total / (weights.size() + 1.0), sampling_.min_p);
    for (Token i = 0; i < std::ssize(weights); ++i) {
      if (weights[i] >= std::min(floor, 0.5)) kept.emplace_back(i, weights[i]);
    }
    if (sampling_.top_p < 1) std::ranges::sort(kept, is_better);
  }
  if (sampling_.top_p < 1) {
    size_t count = 0;
    for (double before = 0; count < kept.size() && before < sampling_.top_p * total; ++count)
      before += kept[count].second;
    kept.resize(count);
  }
  const float top = std::ranges::min(kept, is_better).second;
  std::erase_if(kept,
                [&](const Scored& s) { return s.second == 0 || s.second < sampling_.min_p * top; });
  return kept;
}

Token Sampler::choose(const Stages& stages, std::span<float> logits, std::span<const Token> tokens,
                      int64_t generated) {
  const auto size = static_cast<int>(logits.size());
  adjust(logits, tokens, generated);
  const Token best = stages.index_of_largest(logits.data(), size);
  if (sampling_.temperature == 0 || sampling_.top_k == 1 || !std::isfinite(logits[best]))
    return best;
  const auto gain = static_cast<float>(std::min(1 / sampling_.temperature, 1e30));
  const double total = stages.sum_of_exp(logits.data(), size, logits[best], gain, logits.data());
  const std::vector<Scored> kept = candidates(logits, total);
  // Not a std:: distribution, whose draws differ between libraries.
  double point = static_cast<double>(random_() >> 11) * 0x1p-53 * sum_of(kept);
  for (const auto& [token, weight] : kept) {
    point -= weight;
    if (point < 0) return token;
  }
  return best;
}

}  // namespace tilewright::llm
