// How a call is cut into tasks: a pure function of sizes and of facts about the machine. No sum
// crosses a cut, so none of it changes a result.
#pragma once

#include "core/cpu.h"

namespace tilewright::linear {

struct Sizes {
  int rows, panels;
  int64_t row_bytes, panel_bytes;  // of the operands
};

struct Plan {
  // With few rows, each worker rounds all of x for itself and reads one run of the weights: no
  // barrier, no shared counter, and one long stream.
  bool streams;
  // Otherwise a task is this many rows by this many panels.
  int rows, panels;
};

// The call's time on one core, in the f32 flops that would take as long.
double cost(const Sizes& s);

Plan plan(const Sizes& s, const Cpu& cpu, int threads);

}  // namespace tilewright::linear
