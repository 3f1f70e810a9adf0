// Memory, and the kernels that move values between grids.

#include "bbh/cuda/backend.cuh"
#include "bbh/cuda/entry.h"

namespace tilewright::bbh {
namespace {

// Planes that a thread of a transfer makes. It pays for six source planes before the first, so
// fewer waste loads, and more leave a GPU short of threads on a buffer's thin walls.
constexpr int kPlanesPerThread = 8;

__global__ void copy_cells(const __grid_constant__ Move move) {
  if (thread_in_grid() >= move.cells.volume()) return;
  const auto [i, j, k] = cell_of(move.cells, thread_in_grid());
  for (int f = 0; f < move.fields; ++f) {
    store(move.to.at(i, j, k, f), load<double>(move.from.at(i, j, k, f)));
  }
}

__global__ void reflect_cells(const __grid_constant__ Block ghosts) {
  if (thread_in_grid() >= ghosts.cells.volume()) return;
  const auto [i, j, k] = cell_of(ghosts.cells, thread_in_grid());
  for (int f = 0; f < kFields; ++f) {
    store(ghosts.grid.at(i, j, k, f), kParity[f] * load<double>(ghosts.grid.at(i, j, -1 - k, f)));
  }
}

__global__ void blend_cells(const __grid_constant__ Blend blend) {
  const Grid& grid = blend.to.grid;
  if (thread_in_grid() >= blend.to.cells.volume()) return;
  const auto [i, j, k] = cell_of(blend.to.cells, thread_in_grid());
  for (int f = 0; f < kFields; ++f) {
    const int64_t at = grid.offset(i, j, k) + f * grid.field;
    store(grid.data + at,
          sum([&](int n) { return blend.weight[n] * load<double>(blend.from[n] + at); }));
  }
}

// The threads of a transfer: its z axis counts each field's runs of planes.
constexpr Box columns_of(const Box& cells) {
  return cells.with(2, 0, kFields * ceil_div(cells.size(2), kPlanesPerThread));
}

// A thread climbs a column of one field. It interpolates each source plane in x and y once, and
// keeps the last six in registers: 18 loads for a prolonged cell, not 216.
template <Transfer Kind>
__global__ void resample_columns(const __grid_constant__ Move move) {
  if (thread_in_grid() >= columns_of(move.cells).volume()) return;
  const auto [i, j, run] = cell_of(columns_of(move.cells), thread_in_grid());
  const int f = run % kFields, first = move.cells.lo[2] + run / kFields * kPlanesPerThread;
  double window[kTaps] = {};
  int next = first_source(Kind, first);
  for (int k = first; k < lesser(first + kPlanesPerThread, move.cells.hi[2]); ++k) {
    for (; next < first_source(Kind, k) + kTaps; ++next) {
      const double* corner = move.from.at(first_source(Kind, i), first_source(Kind, j), next, f);
      double plane = 0;
#pragma unroll
      for (int b = 0; b < kTaps; ++b) {
        double row = 0;
#pragma unroll
        for (int a = 0; a < kTaps; ++a) {
          row += source_weight(Kind, i, a) * load<double>(corner + b * move.from.row + a);
        }
        plane += source_weight(Kind, j, b) * row;
      }
#pragma unroll
      for (int c = 0; c < kTaps; ++c) window[c] = c + 1 < kTaps ? window[(c + 1) % kTaps] : plane;
    }
    double value = 0;
#pragma unroll
    for (int c = 0; c < kTaps; ++c) value += source_weight(Kind, k, c) * window[c];
    store(move.to.at(i, j, k, f), value);
  }
}

Checker checker_on(int device) {
  ConstTensor fields{};
  fields.device = {Device::Kind::cuda, device};
  return Checker("bbh").beside("the fields", fields);
}

}  // namespace

CudaBackend::CudaBackend(int device) : call_(checker_on(device), {}) {}

std::string CudaBackend::description() const { return "a GPU for each: " + call_.facts().name; }

std::shared_ptr<std::byte> CudaBackend::allocate(size_t bytes) {
  return call_.runtime().allocate(bytes);
}

void CudaBackend::clear(double* data, int64_t count) {
  call_.runtime().fill(data, 0, count * sizeof(double), call_.stream());
}

void CudaBackend::ferry(double* to, const double* from, int64_t count) {
  call_.runtime().copy(to, from, count * sizeof(double), call_.stream());
  call_.runtime().synchronize(call_.stream());
}

void CudaBackend::copy(std::span<const Move> moves) {
  for (const Move& move : moves) launch(copy_cells, move.cells.volume(), move);
}

void CudaBackend::resample(Transfer transfer, std::span<const Move> moves) {
  const auto kernel = transfer == Transfer::restriction ? resample_columns<Transfer::restriction>
                                                        : resample_columns<Transfer::prolongation>;
  for (const Move& move : moves) launch(kernel, columns_of(move.cells).volume(), move);
}

void CudaBackend::reflect(const Grid& grid) {
  const Box ghosts = grid.box.with(2, grid.box.lo[2], 0);
  launch(reflect_cells, ghosts.volume(), {grid, ghosts});
}

void CudaBackend::blend(const Blend& blend) { launch(blend_cells, blend.to.cells.volume(), blend); }

void tilewright_cuda_bbh(int device, std::shared_ptr<Backend>& backend) {
  backend = std::make_shared<CudaBackend>(device);
}

}  // namespace tilewright::bbh
