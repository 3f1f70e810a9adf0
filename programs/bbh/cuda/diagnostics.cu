// Constraints and sphere integrals. Sums have a fixed order, so that a run repeats itself.

#include "bbh/cuda/backend.cuh"
#include "bbh/equations/sphere.h"

namespace tilewright::bbh {
namespace {

__global__ __launch_bounds__(kBlockThreads) void constrain_cells(
    const __grid_constant__ ConstraintJob job) {
  if (thread_in_grid() >= job.cells.volume()) return;
  const auto [i, j, k] = cell_of(job.cells, thread_in_grid());
  constraints_at<double>(job.state, job.patch, job.h, job.out, i, j, k);
}

// A warp for each plane and field.
__global__ void sum_planes(const __grid_constant__ Block block, double* sums) {
  const int task = thread_in_grid() / gpu::kWarp, k = block.cells.lo[2] + task / kConstraints;
  if (k >= block.cells.hi[2]) return;
  const Box plane = block.cells.with(2, k, k + 1);
  double total = 0;
  for (int n = gpu::lane_index(); n < plane.volume(); n += gpu::kWarp) {
    const Cell cell = cell_of(plane, n);
    const auto x = load<double>(block.grid.at(cell.i, cell.j, k, task % kConstraints));
    total += x * x;
  }
  total = gpu::sum_of_lanes(total);
  if (gpu::lane_index() == 0) store(sums + task, total);
}

__global__ __launch_bounds__(kBlockThreads) void sample_cells(
    const __grid_constant__ Samples samples, const __grid_constant__ Block now,
    const __grid_constant__ Grid curved) {
  if (thread_in_grid() >= now.cells.volume()) return;
  const auto [i, j, k] = cell_of(now.cells, thread_in_grid());
  samples.take(now.grid, curved, i, j, k);
}

// A warp for each ring. Its lanes' points are neighbours, so most of their loads are the same.
__global__ __launch_bounds__(kBlockThreads) void sum_rings(const __grid_constant__ Samples samples,
                                                           const __grid_constant__ Rings rings) {
  const int ring = thread_in_grid() / gpu::kWarp, count = sums_per_ring(rings.l_max);
  if (ring >= rings.count) return;
  const auto interpolate = [&](const Point& at) {
    const Window x = samples.window(at(0), 0), y = samples.window(at(1), 1);
    const Window z = samples.window(at(2), 2);
    Sample sample{};
#pragma unroll 1
    for (int c = 0; c < kNodes; ++c) samples.add_to(sample, z.weight[c], x, y, z.first + c);
    return sample;
  };
  double sums[sums_per_ring(kMaxDegree)] = {};
  for (int n = gpu::lane_index(); n < rings.longitudes; n += gpu::kWarp) {
    add_point(rings, ring, n, interpolate, sums);
  }
  for (int n = 0; n < count; ++n) {
    const double total = gpu::sum_of_lanes(sums[n]);
    if (gpu::lane_index() == 0) store(rings.sums + ring * count + n, total);
  }
}

}  // namespace

void CudaBackend::constraints(std::span<const ConstraintJob> jobs) {
  for (const ConstraintJob& job : jobs) launch(constrain_cells, job.cells.volume(), job);
}

void CudaBackend::sum_squares(const Block& block, double* sums) {
  launch(sum_planes, int64_t{gpu::kWarp} * kConstraints * block.cells.size(2), block, sums);
}

void CudaBackend::sample(const Samples& samples, const Block& now, const Grid& curved) {
  launch(sample_cells, now.cells.volume(), samples, now, curved);
}

void CudaBackend::integrate(const Samples& samples, const Rings& rings) {
  launch(sum_rings, int64_t{gpu::kWarp} * rings.count, samples, rings);
}

}  // namespace tilewright::bbh
