// A batch as blocks of scores: which are empty, and the masks and scales of the others.
#pragma once

#include <map>
#include <span>
#include <string>
#include <unordered_map>

#include "ops/hstu/ascend/entry.h"
#include "ops/hstu/problem.h"

namespace tilewright::hstu::npu {

// It works on one sequence at a time, and remembers what it has found until it is given another.
class Blocks {
 public:
  // `factors` has one for each row of q, or none.
  Blocks(const Problem& problem, const Layout& layout, std::span<const float> factors)
      : problem_(problem), layout_(layout), factors_(factors) {}

  void select(int sequence);
  int query_blocks() const { return static_cast<int>(covers_.size()); }
  int key_blocks() const { return ceil_div(selected().length, layout_.block_keys); }
  bool is_empty(int i, int j) const { return !covers_[i].touches(keys(j)); }

  Side query_side(int i) const;
  // For query block i and key block j. What concerns L1 and the sums is left to the caller.
  Step step(int i, int j, int head);

  // What the steps so far refer to. Equal masks, such as causal diagonals, are there once.
  const std::string& constants() const { return constants_; }
  void forget_constants();

 private:
  const Sequence& selected() const { return problem_.sequences[sequence_]; }
  Interval queries(int i) const { return piece(selected().queries, layout_.block_queries, i); }
  Interval keys(int j) const { return piece(selected().length, layout_.block_keys, j); }

  int32_t mask(int i, int j);
  int32_t factors(int i);
  int32_t intern(std::span<const std::byte> bytes);

  const Problem& problem_;
  Layout layout_;
  std::span<const float> factors_;

  int sequence_ = -1;
  std::vector<Cover> covers_;  // of each query block
  std::map<std::pair<int, int>, int32_t> masks_;
  std::map<int, int32_t> block_factors_;

  std::string constants_;
  std::unordered_map<std::string, int32_t> offsets_;
};

}  // namespace tilewright::hstu::npu
