// Blocks that are made of other blocks.
#include <algorithm>
#include <utility>

#include "llm/blocks.h"

namespace tilewright::llm {
namespace {

class Several : public Block {
 public:
  explicit Several(std::vector<BlockPtr> given) : blocks(std::move(given)) {
    Checker("model").that(!blocks.empty() && std::ranges::count(blocks, nullptr) == 0,
                          "a chain or sum must have blocks, got none");
    for (const BlockPtr& block : blocks) require_size("a block's width", block->width(), width());
  }

  int width() const final { return blocks[0]->width(); }
  int64_t scratch_cols() const override {
    int64_t most = 0;
    for (const BlockPtr& block : blocks) most = std::max(most, block->scratch_cols());
    return most;
  }

  const std::vector<BlockPtr> blocks;
};

class Chain final : public Several {
 public:
  using Several::Several;

  void forward(const Step& step, RowArena arena, Rows x, Rows y) const override {
    for (const BlockPtr& block : blocks) block->forward(step, arena, std::exchange(x, y), y);
  }
};

class Sum final : public Several {
 public:
  using Several::Several;

  int64_t scratch_cols() const override {
    return 2 * Step::room_for(width()) + Several::scratch_cols();
  }

  void forward(const Step& step, RowArena arena, Rows x, Rows y) const override {
    const Rows total = step.take(arena, width()), term = step.take(arena, width());
    const auto so_far = [&](size_t i) { return i + 1 == blocks.size() ? y : total; };
    blocks[0]->forward(step, arena, x, so_far(0));
    for (size_t i = 1; i < blocks.size(); ++i) {
      blocks[i]->forward(step, arena, x, term);
      step.run(Join{.cols = width(), .x = total, .change = term, .y = so_far(i)});
    }
  }
};

// x = (x + after(core(before(x)))) scale, where either norm may be null.
struct Branch {
  NormPtr before;
  BlockPtr core;
  NormPtr after;
  float scale;
};

// Residual blocks in a row. One pass ends a branch and starts the next.
class Residuals final : public Block {
 public:
  explicit Residuals(std::vector<Branch> given) : branches(std::move(given)) {
    for (const Branch& branch : branches)
      require_size("a block's width", branch.core->width(), width());
  }

  int width() const override { return branches[0].core->width(); }
  int64_t scratch_cols() const override {
    int64_t most = 0;
    for (const Branch& branch : branches) most = std::max(most, branch.core->scratch_cols());
    return Step::room_for(width()) + most;
  }

  void forward(const Step& step, RowArena arena, Rows x, Rows y) const override {
    const Rows change = step.take(arena, width());
    if (branches[0].before) branches[0].before->forward(step, arena, x, change);
    for (size_t i = 0; i < branches.size(); ++i, x = y) {
      const auto& [before, core, after, scale] = branches[i];
      core->forward(step, arena, before ? change : x, change);
      const Factors next =
          i + 1 < branches.size() ? factors_of(branches[i + 1].before, step) : Factors{};
      step.run(Join{width(), x, change, factors_of(after, step), scale, y, next, change});
    }
  }

  const std::vector<Branch> branches;
};

}  // namespace

BlockPtr make_chain(std::vector<BlockPtr> blocks) {
  std::vector<Branch> branches;
  for (const BlockPtr& block : blocks) {
    const auto* residuals = dynamic_cast<const Residuals*>(block.get());
    if (residuals == nullptr) return std::make_shared<Chain>(std::move(blocks));
    branches.insert(branches.end(), residuals->branches.begin(), residuals->branches.end());
  }
  if (branches.empty()) return std::make_shared<Chain>(std::move(blocks));
  return std::make_shared<Residuals>(std::move(branches));
}

BlockPtr make_sum(std::vector<BlockPtr> blocks) { return std::make_shared<Sum>(std::move(blocks)); }

BlockPtr make_residual(const BlockPtr& branch, float scale) {
  Branch parts{nullptr, branch, nullptr, scale};
  if (const auto* chain = dynamic_cast<const Chain*>(branch.get())) {
    auto first = chain->blocks.begin(), last = chain->blocks.end() - 1;
    if (first < last) parts.before = std::dynamic_pointer_cast<const Norm>(*first);
    if (parts.before) ++first;
    if (first < last) parts.after = std::dynamic_pointer_cast<const Norm>(*last);
    parts.core = make_chain({first, parts.after ? last : last + 1});
  }
  return std::make_shared<Residuals>(std::vector{parts});
}

}  // namespace tilewright::llm
