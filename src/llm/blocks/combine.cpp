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

  void forward(const Step& step, Arena arena, Rows x, Rows y) const override {
    for (const BlockPtr& block : blocks) block->forward(step, arena, std::exchange(x, y), y);
  }
};

void add(const Step& step, int cols, Rows a, Rows b, float scale, Rows y) {
  step.for_each_row(
      cols, [&](int row) { step.stages.add(a.row(row), b.row(row), cols, scale, y.row(row)); });
}

class Sum final : public Several {
 public:
  using Several::Several;

  int64_t scratch_cols() const override {
    return 2 * Step::room_for(width()) + Several::scratch_cols();
  }

  void forward(const Step& step, Arena arena, Rows x, Rows y) const override {
    const Rows total = step.take(arena, width()), term = step.take(arena, width());
    const auto so_far = [&](size_t i) { return i + 1 == blocks.size() ? y : total; };
    blocks[0]->forward(step, arena, x, so_far(0));
    for (size_t i = 1; i < blocks.size(); ++i) {
      blocks[i]->forward(step, arena, x, term);
      add(step, width(), total, term, 1, so_far(i));
    }
  }
};

class Residual final : public Block {
 public:
  Residual(BlockPtr branch, float scale) : branch_(std::move(branch)), scale_(scale) {}

  int width() const override { return branch_->width(); }
  int64_t scratch_cols() const override {
    return Step::room_for(width()) + branch_->scratch_cols();
  }

  void forward(const Step& step, Arena arena, Rows x, Rows y) const override {
    const Rows change = step.take(arena, width());
    branch_->forward(step, arena, x, change);
    add(step, width(), x, change, scale_, y);
  }

 private:
  BlockPtr branch_;
  float scale_;
};

}  // namespace

BlockPtr make_chain(std::vector<BlockPtr> blocks) {
  return std::make_shared<Chain>(std::move(blocks));
}

BlockPtr make_sum(std::vector<BlockPtr> blocks) { return std::make_shared<Sum>(std::move(blocks)); }

BlockPtr make_residual(BlockPtr branch, float scale) {
  return std::make_shared<Residual>(std::move(branch), scale);
}

}  // namespace tilewright::llm
