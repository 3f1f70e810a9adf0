// A Runge-Kutta stage: the CPU's point-wise body, with a thread for each cell.
//
// Three cells from the faces no stencil falls back, so the interior's kernel has constant weights.
// The shell around it has the fall-backs and the outer layer.
//
// A cell's jets are 105 doubles, which would fill the registers by themselves. So the loop over
// fields stays rolled and leaves them in local memory, where a warp's accesses are contiguous.

#include "bbh/cuda/backend.cuh"
#include "bbh/equations/boundary.h"
#include "bbh/equations/stencil.h"

namespace tilewright::bbh {
namespace {

// What is left of a box without its interior: the top, two walls in y and two in x.
struct Shell {
  static constexpr int kParts = 5;
  Box parts[kParts];
};

TILEWRIGHT_DEVICE Fields<double> rate_at(const Stage& stage, const Room<double>& room,
                                         const Cell& cell) {
  const Fields<double> y = values_at<double>(stage.input, cell.i, cell.j, cell.k);
  const Stencils<double> stencils(room, y, stage.h, stage.coefficients.dissipation);
  Fields<Jet<double>> u;
#pragma unroll 1
  for (int f = 0; f < kFields; ++f) {
    const Taps<double> taps(stage.input.at(cell.i, cell.j, cell.k, f), stage.input);
    switch (kEvolutionDepth[f]) {
      case kNone:
        stencils.apply<kNone>(taps, u[f]);
        break;
      case kGradient:
        stencils.apply<kGradient>(taps, u[f]);
        break;
      case kLaplacian:
        stencils.apply<kLaplacian>(taps, u[f]);
        break;
      case kHessian:
        stencils.apply<kHessian>(taps, u[f]);
        break;
    }
  }
  // Loading the values again is cheaper than holding their 48 registers through the loop.
  return rates(values_at<double>(stage.input, cell.i, cell.j, cell.k), u, stage.coefficients.eta);
}

TILEWRIGHT_DEVICE void finish(const Stage& stage, const Cell& cell, const Fields<double>& rate,
                              double* fault) {
  const double found = update(stage, stage.input.offset(cell.i, cell.j, cell.k), rate, 1.0);
  if (found != 0) store(fault, 1.0);
}

__global__ __launch_bounds__(kBlockThreads) void stage_interior(const __grid_constant__ Stage stage,
                                                                Box cells, double* fault) {
  if (thread_in_grid() >= cells.volume()) return;
  const Cell cell = cell_of(cells, thread_in_grid());
  finish(stage, cell, rate_at(stage, Room<double>::ample(), cell), fault);
}

__global__ __launch_bounds__(kBlockThreads) void stage_shell(const __grid_constant__ Stage stage,
                                                             const __grid_constant__ Shell shell,
                                                             double* fault) {
  int n = thread_in_grid(), part = 0;
  for (; n >= shell.parts[part].volume(); ++part) {
    if (part + 1 == Shell::kParts) return;
    n -= static_cast<int>(shell.parts[part].volume());
  }
  const Cell cell = cell_of(shell.parts[part], n);
  const Room<double> room(stage.patch, cell.i, cell.j, cell.k);
  Fields<double> rate{};
  if (room.e > 0) {
    rate = rate_at(stage, room, cell);
  } else if (stage.radiates) {
    rate = outgoing(stage.input, stage.h, cell.i, cell.j, cell.k);
  }
  finish(stage, cell, rate, fault);
}

__global__ void project_cells(const __grid_constant__ Block block) {
  if (thread_in_grid() >= block.cells.volume()) return;
  const auto [i, j, k] = cell_of(block.cells, thread_in_grid());
  project_at<double>(block.grid, i, j, k);
}

}  // namespace

void CudaBackend::project(std::span<const Block> blocks) {
  for (const Block& block : blocks) launch(project_cells, block.cells.volume(), block);
}

bool CudaBackend::stage(std::span<const StageJob> jobs) {
  for (const auto& [stage, cells] : jobs) {
    Box inner = cells;
    Shell shell{};
    Box* part = shell.parts;
    for (int axis = 2; axis >= 0; --axis) {
      const int lo = inner.lo[axis], hi = inner.hi[axis];
      const int first = axis == 2 ? lo : std::clamp(stage.patch.lo[axis] + kReach, lo, hi);
      const int end = std::clamp(stage.patch.hi[axis] - kReach, first, hi);
      if (axis != 2) *part++ = inner.with(axis, lo, first);
      *part++ = inner.with(axis, end, hi);
      inner = inner.with(axis, first, end);
    }
    launch(stage_interior, inner.volume(), stage, inner, fault_.data());
    launch(stage_shell, cells.volume() - inner.volume(), stage, shell, fault_.data());
  }
  if (jobs.empty() || jobs.front().stage.output != nullptr || fault_.fetch()[0] == 0) return true;
  clear(fault_.data(), 1);
  return false;
}

}  // namespace tilewright::bbh
