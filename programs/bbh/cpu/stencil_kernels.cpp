// The point-wise equations, run over tiles a vector of cells at a time.
//
// A tile is a few rows wide and is swept along z, so the seven planes that the stencils read stay
// in L2 as a rolling window. Derivatives are stored for one row at a time, never on the grid.
//
// The equations' lambdas are inlined by gnu::flatten, which g++ does not carry through a function
// that is always_inline. So they are plain templates, whose copies differ in type between widths.

#include "bbh/cpu/kernels.h"
#include "bbh/equations/constraints.h"
#include "bbh/equations/stencil.h"
#include "core/dispatch.h"
#include "simd/doubles.h"

namespace tilewright::bbh {
namespace {

using Real = simd::Doubles;

template <class Visit>
void for_each_vector(const Box& tile, const Visit& visit) {
  for (int k = tile.lo[2]; k < tile.hi[2]; ++k) {
    for (int j = tile.lo[1]; j < tile.hi[1]; ++j) {
      for (int i = tile.lo[0]; i < tile.hi[0]; i += simd::kDoubleLanes) visit(i, j, k);
    }
  }
}

[[gnu::flatten]] void project_tile(const Grid& state, const Box& tile) {
  for_each_vector(tile, [&](int i, int j, int k) { project_at<Real>(state, i, j, k); });
}

// One vector of cells: the weights of its stencils, and its jets.
struct Site {
  Stencils<Real> stencils;
  Fields<Jet<Real>> jets;
};

// A stage, one row of a tile at a time. Differentiating field by field along the whole row reads
// each of the stencil's 29 rows in the order of memory, which the hardware's prefetchers follow.
// Doing all fields of one vector at once took twice as long.
class RowSweep {
 public:
  RowSweep(const Stage& stage, const Box& tile)
      : stage_(stage), tile_(tile), count_(ceil_div(tile.size(0), simd::kDoubleLanes)) {}

  // Returns what update() does.
  Real run(int j, int k) {
    j_ = j;
    k_ = k;
    const Box& patch = stage_.patch;
    const bool outer = j == patch.lo[1] || j + 1 == patch.hi[1] || k + 1 == patch.hi[2];
    if (!outer) {
      look_ahead();
      weigh();
      differentiate<kLaplacian>();
      differentiate<kHessian>();
      differentiate<kGradient>();
      differentiate<kNone>();
    }
    Real fault{};
    for (int n = 0; n < count_; ++n) fault += finish(n, outer);
    return fault;
  }

 private:
  int cell(int n) const { return tile_.lo[0] + n * simd::kDoubleLanes; }

  [[gnu::flatten, gnu::noinline]] void weigh() {
    const Stage stage = stage_;
    for (int n = 0; n < count_; ++n) {
      const Room<Real> room(stage.patch, cell(n), j_, k_);
      const Fields<Real> y = values_at<Real>(stage.input, cell(n), j_, k_);
      sites_[n].stencils = {room, y, stage.h, stage.coefficients.dissipation};
    }
  }

  // The input that is new to the window, as offsets from this row: the top of the next row's star,
  // and one of the six rows beside the tile.
  void look_ahead() {
    const Grid& grid = stage_.input;
    const int first = tile_.lo[1], end = tile_.hi[1], n = j_ - first;
    top_ = kReach * grid.plane + (j_ + 1 < end ? grid.row : grid.plane - n * grid.row);
    const int beside = n < kReach ? j_ - kReach : end + n - kReach;
    side_ = n < 2 * kReach ? grid.plane + (beside - j_) * grid.row : top_;
    // Mixed derivatives reach the two nearer rows on each side two planes sooner.
    mixed_side_ = side_ + (n > 0 && n < 2 * kReach - 1 ? 2 * grid.plane : 0);
  }

  // Into L2, a line of each stream for each line computed. At that pace memory works while the
  // core does; in bursts, or left to the hardware, a stage took 1.4 times as long on Zen 4.
  static void prefetch(const double* line) { __builtin_prefetch(line, 0, 2); }

  template <Depth Wanted>
  [[gnu::flatten, gnu::noinline]] void differentiate() {
    const Grid grid = stage_.input;
    const int64_t start = stage_.start - grid.data, total = stage_.total - grid.data;
    const int64_t output = stage_.output != nullptr ? stage_.output - grid.data : total;
    const int64_t top = top_, side = Wanted >= kLaplacian ? mixed_side_ : side_;
    for (int f = 0; f < kFields; ++f) {
      if (kEvolutionDepth[f] != Wanted) continue;
      const double* cells = grid.at(cell(0), j_, k_, f);
#pragma GCC unroll 1
      for (Site *site = sites_, *end = site + count_; site != end; ++site) {
        for (const int64_t stream : {start, total, top, side}) prefetch(cells + stream);
        if (!simd::kFillsLine<Real>) prefetch(cells + output);
        site->stencils.apply<Wanted>({cells, grid}, site->jets[f]);
        cells = anchored(cells + simd::kDoubleLanes);
      }
    }
  }

  [[gnu::flatten, gnu::noinline]] Real finish(int n, bool outer) const {
    Fields<Real> rate;
    if (outer) {
#pragma GCC unroll 24
      for (int f = 0; f < kFields; ++f) rate[f] = Real{};
    } else {
      const Fields<Real> y = values_at<Real>(stage_.input, cell(n), j_, k_);
      rate = rates(y, sites_[n].jets, stage_.coefficients.eta);
    }
    const Room<Real> room(stage_.patch, cell(n), j_, k_);
    const Real evolves = room.e > 0 ? constant<Real>(1) : Real{};
    return update(stage_, stage_.input.offset(cell(n), j_, k_), rate, evolves);
  }

  Stage stage_;
  Box tile_;
  int count_, j_ = 0, k_ = 0;
  int64_t top_ = 0, side_ = 0, mixed_side_ = 0;
  Site sites_[kMaxTileWidth / simd::kDoubleLanes];
};

bool stage_tile(const Stage& stage, const Box& tile) {
  Real fault{};
  RowSweep sweep(stage, tile);
  for (int k = tile.lo[2]; k < tile.hi[2]; ++k) {
    for (int j = tile.lo[1]; j < tile.hi[1]; ++j) fault += sweep.run(j, k);
  }
  simd::order_stores();
  for (int lane = 0; lane < simd::kDoubleLanes; ++lane) {
    if (fault[lane] != 0) return false;
  }
  return true;
}

[[gnu::flatten]] void constraints_tile(const Grid& state, const Box& patch, double h,
                                       const Grid& out, const Box& tile) {
  for_each_vector(
      tile, [&](int i, int j, int k) { constraints_at<Real>(state, patch, h, out, i, j, k); });
}

constexpr StencilKernels kKernels{project_tile, stage_tile, constraints_tile};

}  // namespace
}  // namespace tilewright::bbh

TILEWRIGHT_EXPORT_TABLE(tilewright::bbh::kKernels)
