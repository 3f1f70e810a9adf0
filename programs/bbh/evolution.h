// The hierarchy of levels and its recursion in time, as in AMSS-NCKU (Cao, Yo and Yu, PRD 78,
// 124011): nested static boxes, and inside them boxes that follow the punctures.
#pragma once

#include <functional>

#include "bbh/case.h"
#include "bbh/mesh/transfers.h"
#include "bbh/stepper.h"

namespace tilewright::bbh {

// All that a checkpoint must hold.
struct Spacetime {
  std::array<Point, 2> punctures;
  std::vector<Level> levels;
  State last_input;  // of level 0's latest right-hand side, whose curvature Ψ4 uses there

  // The levels of a case around the punctures, without any fields.
  Spacetime(const Case& setup, int ranks);

  // Sets every cell of every level to `fields` at its centre.
  void fill(const std::function<Fields<double>(const Point&)>& fields, const Workers& workers);

  int64_t steps() const { return levels.front().steps; }
  double time() const { return levels.front().time(); }
};

class Evolution {
 public:
  Evolution(const Case& setup, Spacetime& spacetime, const Workers& workers);

  // One step of level 0. Throws Failure if the solution blows up. Collective.
  void advance() { advance(0); }

  // Of the right-hand side so far, on all ranks and buffers included.
  int64_t evaluations() const { return evaluations_; }

  // For any use between steps.
  State& scratch() { return stepper_.scratch(); }

 private:
  void advance(int number);
  void move_punctures(double dt);
  Point shift_at(const Point& x);
  Point interpolate_shift(const Level& level, int patch, const Point& x);
  void synchronise(Level& level, bool halfway);
  void regrid(Level& level);

  const Case& setup_;
  std::array<Point, 2>& punctures_;
  std::vector<Level>& levels_;
  State& last_input_;
  const Workers& workers_;
  Stepper stepper_;
  Transfers transfers_;
  Parcel shift_;
  int64_t evaluations_ = 0;
};

}  // namespace tilewright::bbh
