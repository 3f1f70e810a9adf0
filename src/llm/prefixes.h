// The caches of earlier prompts and answers, for requests that start the same way.
#pragma once

#include <list>
#include <span>

#include "llm/cache.h"
#include "llm/request.h"

namespace tilewright::llm {

class Prefixes {
 public:
  explicit Prefixes(int capacity) : capacity_(capacity) {}

  // `cache` holds the first cache.length() of `tokens`.
  void remember(std::span<const Token> tokens, const Cache& cache);
  // Sets `cache` to the longest start of `tokens` that is known, if any is.
  void recall(std::span<const Token> tokens, Cache& cache);
  // Drops the one that was used longest ago. False if there is none.
  bool forget_one();

 private:
  struct Entry {
    std::vector<Token> tokens;
    Cache cache;

    // How many of `others` it can stand in for.
    int64_t reach(std::span<const Token> others) const;
  };

  int capacity_;
  std::list<Entry> entries_;  // the latest first
};

}  // namespace tilewright::llm
