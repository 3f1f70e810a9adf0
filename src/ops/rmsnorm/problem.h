// A call that has passed validation: all tensors of rows have x's shape, and no write can disturb
// a read.
#pragma once

#include <optional>

#include "core/array.h"
#include "tilewright/rmsnorm.h"

namespace tilewright::norm {

struct Problem {
  Array x;
  std::optional<Array> residual, weight, gate;
  RmsNormOptions options;

  int width() const { return static_cast<int>(x.shape[x.shape.size() - 1]); }
};

struct Outputs {
  MutableArray y;
  std::optional<MutableArray> residual_out;
};

struct Gradients {
  Array dy;
  std::optional<Array> dresidual_out;
  std::optional<MutableArray> dx, dweight, dgate;
};

void run_forward(const Problem& problem, const Outputs& out, const Context& context);
void run_backward(const Problem& problem, const Gradients& d, const Context& context);

}  // namespace tilewright::norm
