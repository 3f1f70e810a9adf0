#include "llm/prefixes.h"

#include <algorithm>

namespace tilewright::llm {

int64_t Prefixes::Entry::reach(std::span<const Token> others) const {
  const int64_t common = std::ranges::mismatch(tokens, others).in1 - tokens.begin();
  return cache.can_rewind(common) ? common : 0;
}

void Prefixes::remember(std::span<const Token> tokens, const Cache& cache) {
  Entry entry{{tokens.begin(), tokens.begin() + cache.length()}, cache};
  // A prompt that comes again asks for all but its last token, which a ring may just have lost.
  const auto covers = [](const Entry& longer, const Entry& other) {
    const int64_t length = other.cache.length();
    return longer.reach(other.tokens) == length &&
           longer.cache.can_rewind(length - 1) >= other.cache.can_rewind(length - 1);
  };
  entries_.remove_if([&](const Entry& old) { return covers(entry, old); });
  if (std::ranges::any_of(entries_, [&](const Entry& old) { return covers(old, entry); })) return;
  entries_.push_front(std::move(entry));
  if (std::ssize(entries_) > capacity_) forget_one();
}

void Prefixes::recall(std::span<const Token> tokens, Cache& cache) {
  const auto reach = [&](const Entry& entry) { return entry.reach(tokens); };
  const auto best = std::ranges::max_element(entries_, {}, reach);
  if (best == entries_.end() || reach(*best) == 0) return;
  cache = best->cache;
  cache.rewind(reach(*best));
  entries_.splice(entries_.begin(), entries_, best);
}

bool Prefixes::forget_one() {
  if (entries_.empty()) return false;
  entries_.pop_back();
  return true;
}

}  // namespace tilewright::llm
