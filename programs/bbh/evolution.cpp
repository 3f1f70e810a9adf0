#include "bbh/evolution.h"

#include <cmath>

#include "bbh/mesh/window.h"
#include "common/program.h"

namespace tilewright::bbh {
namespace {

using program::Failure;

bool holds(const Box& box, const Point& x, double h) {
  for (int axis = 0; axis < 3; ++axis) {
    if (!(x(axis) >= box.lo[axis] * h && x(axis) <= box.hi[axis] * h)) return false;
  }
  return true;
}

}  // namespace

Spacetime::Spacetime(const Case& setup, int ranks)
    : punctures(initial_positions(setup.binary)), levels(setup.levels) {
  for (int l = 0; l < setup.levels; ++l) {
    Level& level = levels[l];
    level.number = l;
    level.h = setup.spacing(l);
    level.dt = setup.time_step(l);
    if (l < setup.first_moving_level) {
      const Box interior = centred_box(setup.static_cells);
      level.set_patches({{interior, grown(interior, l == 0 ? 0 : kBuffer)}}, ranks);
    } else {
      level.boxes = MovingBoxes::around(punctures, setup.moving_cells, level.h);
      level.set_patches(level.boxes.patches(), ranks);
    }
  }
}

void Spacetime::fill(const std::function<Fields<double>(const Point&)>& fields,
                     const Workers& workers) {
  // There is no history yet, so the states that would hold it start as copies.
  const auto copy = [&](const Level& level, State& state) {
    state.reshape(level.slabs, workers);
    Copies copies;
    for (size_t n = 0; n < state.size(); ++n) copies.add(level.cur[n], state[n], state[n].cells);
    copies.run(workers);
  };
  for (Level& level : levels) {
    level.fill(fields, workers);
    copy(level, level.old);
  }
  copy(levels.front(), last_input);
}

Evolution::Evolution(const Case& setup, Spacetime& spacetime, const Workers& workers)
    : setup_(setup),
      punctures_(spacetime.punctures),
      levels_(spacetime.levels),
      last_input_(spacetime.last_input),
      workers_(workers),
      stepper_(workers, setup.coefficients),
      transfers_(workers),
      shift_(*workers.backend) {}

// A level's buffers are refreshed only once its children have caught up with it.
void Evolution::advance(int number) {
  Level& level = levels_[number];
  const bool finest = &level == &levels_.back();
  const int repeats = setup_.subcycles(number) ? 2 : 1;
  Boxes needed;
  needed.reserve(level.patches.size());
  for (const Patch& patch : level.patches) {
    needed.push_back(number == 0 ? patch.cells
                                 : needed_after_step(patch, levels_[number - 1].patches));
  }
  for (int repeat = 1; repeat <= repeats; ++repeat) {
    if (finest) move_punctures(level.dt);
    if (!stepper_.step(level, needed, number == 0 ? &last_input_ : nullptr)) {
      throw Failure("NaN on level ", number, " at t = ", level.time());
    }
    evaluations_ += 4 * level.cells();
    if (!finest) advance(number + 1);
    if (number > 0) synchronise(level, repeat < repeats);
  }
  if (number >= setup_.first_moving_level) regrid(level);
}

// Forward Euler for dx/dt = -β, reflected in the mirror plane.
void Evolution::move_punctures(double dt) {
  for (Point& x : punctures_) {
    const Point beta = shift_at(x);
    x = {x(0) - dt * beta(0), x(1) - dt * beta(1), std::abs(x(2) - dt * beta(2))};
  }
}

Point Evolution::shift_at(const Point& x) {
  for (int number = std::ssize(levels_) - 1; number >= 0; --number) {
    const Level& level = levels_[number];
    for (int p = 0; p < std::ssize(level.patches); ++p) {
      const Patch& patch = level.patches[p];
      if (holds(patch.interior & grown(patch.cells, -kReach), x, level.h)) {
        return interpolate_shift(level, p, x);
      }
    }
  }
  throw Failure("a puncture has left the grid on level ", levels_.back().number,
                " at t = ", levels_.back().time(), ": the solution is on its way to NaN");
}

// The host moves the boxes, so every rank's gets the few cells around a puncture.
Point Evolution::interpolate_shift(const Level& level, int patch, const Point& x) {
  const auto window =
      vector([&](int n) { return window_at(x(n), level.patches[patch].cells, n, level.h); });
  Box box{};
  for (int n = 0; n < 3; ++n) box = box.with(n, window(n).first, window(n).first + kNodes);
  shift_.resize(3 * box.volume());
  workers_.backend->clear(shift_.data(), 3 * box.volume());
  Grid grid{shift_.data(), box, kNodes, 3 * kNodes, 3 * kNodes * kNodes};
  std::vector<Move> moves;
  for (const Piece& piece : level.cur) {
    if (piece.patch != patch || !piece.is_mine() || (box & piece.cells).empty()) continue;
    moves.push_back({piece.grid, grid, box & piece.cells, 3});
    moves.back().from.data += kBetaField * piece.grid.field;
  }
  workers_.backend->copy(moves);
  workers_.ranks.reduce(shift_.fetch(), MPI_SUM);  // exact: all terms but one are zero
  grid.data = shift_.host().data();

  const auto along = [&](int axis, const auto& value) {
    double total = 0;
    for (int n = 0; n < kNodes; ++n) total += window(axis).weight[n] * value(box.lo[axis] + n);
    return total;
  };
  return vector([&](int f) {
    return along(0, [&](int i) {
      return along(1, [&](int j) {
        return along(2, [&](int k) {
          return k >= 0 ? *grid.at(i, j, k, f) : kParity.beta(f) * *grid.at(i, j, -1 - k, f);
        });
      });
    });
  });
}

// Halfway through the parent's step its state is a scratch one, which the restriction improves for
// the prolongation alone. That reads no buffer of the parent's, so they need no exchange then.
void Evolution::synchronise(Level& level, bool halfway) {
  const Level& parent = levels_[level.number - 1];
  const State& coarse =
      halfway ? transfers_.midpoint(parent, parent.steps > 1, level.patches) : parent.cur;
  transfers_.restrict_to(level.patches, level.cur, coarse);
  if (!halfway) exchange(parent.patches, coarse, workers_);
  std::vector<Boxes> buffers;
  buffers.reserve(level.patches.size());
  for (const Patch& patch : level.patches) buffers.push_back(Boxes{patch.cells} - patch.interior);
  transfers_.prolong(parent.patches, coarse, level.cur, buffers);
  exchange(level.patches, level.cur, workers_);
}

void Evolution::regrid(Level& level) {
  const std::array<Box, 2> before = level.boxes.box;
  if (!level.boxes.follow(punctures_, level.h)) {
    throw Failure("a box has lost its puncture on level ", level.number, " at t = ", level.time());
  }
  if (level.boxes.box == before) return;

  const std::vector<Patch> previous = level.patches;
  level.set_patches(level.boxes.patches(), workers_.ranks.size());
  std::vector<Boxes> uncovered;
  bool any_uncovered = false;
  for (const Patch& patch : level.patches) {
    Boxes& rest = uncovered.emplace_back(Boxes{patch.cells});
    for (const Patch& earlier : previous) rest = rest - earlier.cells;
    any_uncovered |= !rest.empty();
  }

  const Level& parent = levels_[level.number - 1];
  // `older` is dead by now, and lends its memory.
  const auto carry_over = [&](State& state, bool halfway) {
    State& moved = level.older;
    moved.reshape(level.slabs, workers_);
    moved.clear(workers_);
    Copies copies;
    for (const Piece& from : state) {
      for (const Piece& to : moved) copies.add(from, to, to.cells);
    }
    copies.run(workers_);
    if (any_uncovered) {
      const State& coarse = halfway ? transfers_.midpoint(parent, true, level.patches) : parent.cur;
      transfers_.restrict_to(previous, state, coarse);
      if (!halfway) exchange(parent.patches, coarse, workers_);
      transfers_.prolong(parent.patches, coarse, moved, uncovered);
    }
    std::swap(state, moved);
  };
  carry_over(level.cur, false);
  if (&level != &levels_.back()) carry_over(level.old, true);  // only children read it
}

}  // namespace tilewright::bbh
