// Launching programs from a fixed workspace. The host writes the next while the device runs those
// before, and waits only when the room for them is used up.
#pragma once

#include "ops/hstu/ascend/operands.h"
#include "ops/hstu/ascend/program.h"

namespace tilewright::hstu::npu {

class Launcher {
 public:
  // It takes the rings and the room for programs from `call`. `arguments` has the tensors.
  Launcher(ascend::Call& call, const Problem& problem, const Plan& plan, const Scales& scales,
           const Arguments& arguments);

  // A program with room for one more addition.
  Program& program(Pass pass);
  // What is added later runs after all that has been added so far.
  void flush();

 private:
  ascend::Call& call_;
  Program program_;
  Arguments arguments_;
  int64_t capacity_, used_ = 0;
  std::byte* programs_;
};

// `shape` is [tokens, H, dim], or a bias's.
void launch_clearing(const ascend::Call& call, const Strided& tensor, const Dims& shape);

}  // namespace tilewright::hstu::npu
