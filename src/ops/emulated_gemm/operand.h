// The lines of both operands, measured on the CPU.
#pragma once

#include <algorithm>
#include <vector>

#include "ops/emulated_gemm/line.h"

namespace tilewright::emulation {

struct Operand {
  Lines values;
  std::vector<Line> lines;
  Line widest;  // the one that holds the largest value
};

struct Operands {
  Operand a, b;
};

Operands measure(const Problem& problem, const Context& context);

}  // namespace tilewright::emulation
