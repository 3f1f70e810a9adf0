// Linears with one input, whose outputs lie side by side.
#pragma once

#include "llm/block.h"
#include "llm/linear.h"

namespace tilewright::llm {

class Projections {
 public:
  Projections(std::vector<Linear> parts) : parts_(std::move(parts)) {
    Checker("model").that(!parts_.empty(), "a block must have projections, got none");
    for (const Linear& part : parts_) {
      require_size("a projection's inputs", part.inputs(), inputs());
      outputs_ += part.outputs();
    }
  }

  int inputs() const { return parts_[0].inputs(); }
  int outputs() const { return outputs_; }

  // Takes its result from the arena.
  Rows forward(const Step& step, RowArena& arena, Rows x) const {
    const Rows y = step.take(arena, outputs_);
    Linear::forward(parts_, step, step.rows, x, y);
    return y;
  }

 private:
  std::vector<Linear> parts_;
  int outputs_ = 0;
};

// What a block that starts with `first` and ends with `last` must satisfy.
inline void require_ends(const Projections& first, int middle, const Linear& last) {
  require_size("the last linear's inputs", last.inputs(), middle);
  require_size("the last linear's outputs", last.outputs(), first.inputs());
}

inline void require_width(const auto& norm, int width) {
  if (norm) require_size("a norm's width", norm->width(), width);
}

}  // namespace tilewright::llm
