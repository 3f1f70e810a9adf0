// One Runge-Kutta step of one level. Nothing comes from the parent between its stages: the outer
// layer of a patch is frozen, or on level 0 lets waves out.
#pragma once

#include "bbh/mesh/level.h"

namespace tilewright::bbh {

class Stepper {
 public:
  Stepper(const Workers& workers, const Coefficients& coefficients)
      : workers_(workers), coefficients_(coefficients) {}

  // Shifts `cur` to `old` to `older`. Returns whether the new `cur` is finite. Collective.
  // Outside needed[p], patch p of the new `cur` is arbitrary. `last_input`, if given, keeps what
  // the fourth right-hand side saw.
  bool step(Level& level, const Boxes& needed, State* last_input = nullptr);

  // For any use between steps.
  State& scratch() { return stages_[0]; }

 private:
  const Workers& workers_;
  Coefficients coefficients_;
  State stages_[2];  // shared by all levels
};

}  // namespace tilewright::bbh
