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
  for_each_vector(tile, [&](int i, int j, int k) {
    Symmetric<Real> gamma, curvature;
    for (int c = 0; c < 6; ++c) {
      gamma.x[c] = load<Real>(state.at(i, j, k, kGammaField + c));
      curvature.x[c] = load<Real>(state.at(i, j, k, kAField + c));
    }
    project(gamma, curvature);
    for (int c = 0; c < 6; ++c) {
      store(state.at(i, j, k, kGammaField + c), gamma.x[c]);
      store(state.at(i, j, k, kAField + c), curvature.x[c]);
    }
  });
}

// One vector of cells: the weights of its stencils, and its jets.
struct Site {
  Derivatives<Real> derivatives;
  Transport<Real> transport;
  Symmetric<Real> g_uu;
  Fields<Jet<Real>> jets;
};

// A stage, one row of a tile at a time. Differentiating field by field along the whole row reads
// each of the stencil's 29 rows in the order of memory, which the hardware's prefetchers follow.
// Doing all fields of one vector at once took twice as long.
class RowSweep {
 public:
  RowSweep(const Stage& stage, const Box& tile)
      : stage_(stage), first_(tile.lo[0]), count_(ceil_div(tile.size(0), simd::kDoubleLanes)) {}

  // Returns what update() does.
  Real run(int j, int k) {
    j_ = j;
    k_ = k;
    const Box& patch = stage_.patch;
    const bool outer = j == patch.lo[1] || j + 1 == patch.hi[1] || k + 1 == patch.hi[2];
    if (!outer) {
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
  int cell(int n) const { return first_ + n * simd::kDoubleLanes; }

  [[gnu::flatten, gnu::noinline]] void weigh() {
    const Stage stage = stage_;
    for (int n = 0; n < count_; ++n) {
      const Room<Real> room(stage.patch, cell(n), j_, k_);
      const Fields<Real> y = values_at<Real>(stage.input, cell(n), j_, k_);
      sites_[n].derivatives = {room, stage.h};
      sites_[n].transport = {room, y.beta, stage.h, stage.coefficients.dissipation};
      sites_[n].g_uu = inverse(y.gamma);
    }
  }

  // What finish() will read and write of one field, into L2, which fetches lines in pairs.
  void prefetch(int64_t offset) const {
    for (int x = 0; x < count_ * simd::kDoubleLanes; x += 2 * kLineCells) {
      __builtin_prefetch(stage_.start + offset + x, 0, 2);
      __builtin_prefetch(stage_.total + offset + x, 0, 2);
      if (stage_.output != nullptr) __builtin_prefetch(stage_.output + offset + x, 0, 2);
    }
  }

  template <Depth Wanted>
  [[gnu::flatten, gnu::noinline]] void differentiate() {
    const Grid grid = stage_.input;
    for (int f = 0; f < kFields; ++f) {
      if (kEvolutionDepth[f] != Wanted) continue;
      const double* cells = grid.at(first_, j_, k_, f);
      prefetch(cells - grid.data);
#pragma GCC unroll 1
      for (Site *site = sites_, *end = site + count_; site != end; ++site) {
        // All loads come before the stores, which the compiler must assume to overlap them.
        const Taps<Real> taps(cells, grid);
        const Real transport = site->transport(taps);
        const Vector<Real> d = site->derivatives.gradient(taps);
        const Symmetric<Real> dd = site->derivatives.hessian(taps);
        Jet<Real>& jet = site->jets[f];
        if (Wanted == kLaplacian) jet.laplacian = dot(site->g_uu, dd);
        if (Wanted == kHessian) jet.dd = dd;
        if (Wanted != kNone) jet.d = d;
        jet.transport = transport;
        cells = simd::anchored(cells + simd::kDoubleLanes);
      }
    }
  }

  [[gnu::flatten, gnu::noinline]] Real finish(int n, bool outer) const {
    Fields<Real> rate;
    if (outer) {
#pragma GCC unroll 24
      for (int f = 0; f < kFields; ++f) rate[f] = Real{};
    } else {
      const Fields<Jet<Real>>& u = sites_[n].jets;
      const Fields<Real> y = values_at<Real>(stage_.input, cell(n), j_, k_);
      const Fields<Real> S = sources(y, u, stage_.coefficients.eta);
#pragma GCC unroll 24
      for (int f = 0; f < kFields; ++f) rate[f] = S[f] + u[f].transport;
    }
    const Room<Real> room(stage_.patch, cell(n), j_, k_);
    const Real evolves = room.e > 0 ? constant<Real>(1) : Real{};
    return update(stage_, stage_.input.offset(cell(n), j_, k_), rate, evolves);
  }

  Stage stage_;
  int first_, count_, j_ = 0, k_ = 0;
  Site sites_[kMaxTileWidth / simd::kDoubleLanes];
};

bool stage_tile(const Stage& stage, const Box& tile) {
  Real fault{};
  RowSweep sweep(stage, tile);
  for (int k = tile.lo[2]; k < tile.hi[2]; ++k) {
    for (int j = tile.lo[1]; j < tile.hi[1]; ++j) fault += sweep.run(j, k);
  }
  for (int lane = 0; lane < simd::kDoubleLanes; ++lane) {
    if (fault[lane] != 0) return false;
  }
  return true;
}

[[gnu::flatten]] void constraints_tile(const Grid& state, const Box& patch, double h,
                                       const Grid& out, const Box& tile) {
  for_each_vector(tile, [&](int i, int j, int k) {
    Fields<Jet<Real>> u;
    const Fields<Real> y = diagnostic_jets(u, state, patch, h, i, j, k);
    const Constraints<Real> C = constraints(y, u);
    store(out.at(i, j, k), C.H);
    for (int n = 0; n < 3; ++n) {
      store(out.at(i, j, k, 1 + n), C.M(n));
      store(out.at(i, j, k, 4 + n), C.G(n));
    }
  });
}

constexpr StencilKernels kKernels{project_tile, stage_tile, constraints_tile};

}  // namespace
}  // namespace tilewright::bbh

TILEWRIGHT_EXPORT_TABLE(tilewright::bbh::kKernels)
