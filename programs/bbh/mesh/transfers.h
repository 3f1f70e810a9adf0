// Moving values between patches and levels (Berger and Oliger, J. Comput. Phys. 53, 484).
// Wherever two patches could supply a cell, the later one does. All of it is collective.
#pragma once

#include "bbh/mesh/level.h"

namespace tilewright::bbh {

// Buffer cells that lie in the other patch's interior are copied from it.
void exchange(const std::vector<Patch>& patches, const State& state, const Workers& workers);

// A box of the patch's cells that has all that a step must compute. The others are buffer cells
// which restriction does not read, and which prolongation from `parents` then overwrites.
Box needed_after_step(const Patch& patch, const std::vector<Patch>& parents);

class Transfers {
 public:
  explicit Transfers(const Workers& workers) : workers_(workers) {}

  // Overwrites the cells of `coarse`, its buffers too, that lie under the fine interiors.
  void restrict_to(const std::vector<Patch>& patches, const State& fine, const State& coarse);

  // Fills targets[p] in each patch p of `fine`. A cell that is not kReach parent cells inside a
  // parent's interior keeps what it had.
  void prolong(const std::vector<Patch>& parents, const State& coarse, const State& fine,
               const std::vector<Boxes>& targets);

  // The level half a step back, interpolated in time, but only where `children` may prolong from.
  // It is linear in `cur` and `old`, or quadratic with `older` too.
  const State& midpoint(const Level& level, bool quadratic, const std::vector<Patch>& children);

 private:
  const Workers& workers_;
  State staging_;  // coarse cells, on the rank of the fine slab that makes or needs them
  State midpoint_;
};

}  // namespace tilewright::bbh
