// The back end on a rank's threads. What takes time runs in the vector kernels.

#include "bbh/backend.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "bbh/cpu/kernels.h"
#include "bbh/cpu/tiles.h"
#include "bbh/equations/boundary.h"
#include "bbh/equations/sphere.h"
#include "common/program.h"
#include "core/cpu.h"
#include "core/dispatch.h"
#include "core/parallel.h"

namespace tilewright::bbh {
namespace {

// Updates the outer layer again, which the kernel has left with a rate of zero.
[[gnu::flatten]] bool radiate(const Stage& stage, const Box& tile) {
  const Box inner = grown(stage.patch, -1);
  double fault = 0;
  for (int k = tile.lo[2]; k < tile.hi[2]; ++k) {
    for (int j = tile.lo[1]; j < tile.hi[1]; ++j) {
      const bool whole_row = j < inner.lo[1] || j >= inner.hi[1] || k >= inner.hi[2];
      for (int i = tile.lo[0]; i < tile.hi[0]; ++i) {
        if (!whole_row && i >= inner.lo[0] && i < inner.hi[0]) continue;
        const Fields<double> rate = outgoing(stage.input, stage.h, i, j, k);
        fault += update(stage, stage.input.offset(i, j, k), rate, 1.0);
      }
    }
  }
  return fault == 0;
}

[[gnu::flatten]] void sample_plane(const Samples& samples, const Block& now, const Grid& curved,
                                   int k) {
  for (int j = now.cells.lo[1]; j < now.cells.hi[1]; ++j) {
    for (int i = now.cells.lo[0]; i < now.cells.hi[0]; ++i) samples.take(now.grid, curved, i, j, k);
  }
}

// All points of a ring are at one height, so they share the interpolation along z.
[[gnu::flatten]] void integrate_ring(const Samples& samples, const Rings& rings, int ring) {
  const Box& box = samples.box;
  const Window z = samples.window(rings.circles[2 * ring] * rings.circles[2 * ring + 1], 2);
  std::vector<double> slice(int64_t{kSampleSize} * box.size(0) * box.size(1));
  for (int c = 0; c < kNodes; ++c) {
    const double* cells = samples.at(box.lo[0], box.lo[1], z.first + c);
    for (double& total : slice) total += z.weight[c] * *cells++;
  }
  const Samples plane{slice.data(), box.with(2, 0, 1), samples.patch, samples.h};
  const auto interpolate = [&](const Point& x) {
    Sample sample{};
    plane.add_to(sample, 1, plane.window(x(0), 0), plane.window(x(1), 1), 0);
    return sample;
  };
  std::vector<double> sums(sums_per_ring(rings.l_max));
  for (int n = 0; n < rings.longitudes; ++n) add_point(rings, ring, n, interpolate, sums.data());
  std::ranges::copy(sums, rings.sums + ring * sums.size());
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const Context& context)
      : threads_(max_threads(context)),
        isa_(isa_for(context)),
        stencils_(table_for_width<StencilKernels>(isa_)),
        transfers_(table_for_width<TransferKernels>(isa_)) {}

  std::string description() const override {
    return program::join("threads on each: ", threads_, ", level: ", name(isa_));
  }
  bool is_host() const override { return true; }

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    const auto owner = std::make_shared<Workspace>();
    return {owner, owner->reserve(bytes)};
  }
  void clear(double* data, int64_t count) override {
    constexpr int64_t kPiece = 1 << 18;  // a huge page, so that threads share the page faults
    for_each(ceil_div(count, kPiece), [&](int64_t n) {
      std::fill_n(data + n * kPiece, std::min(kPiece, count - n * kPiece), 0.0);
    });
  }
  void ferry(double* to, const double* from, int64_t count) override {
    std::copy_n(from, count, to);
  }

  // A row belongs to the same thread in every move, which keeps their order without barriers.
  void copy(std::span<const Move> moves) override {
    if (moves.empty()) return;
    parallel(threads_, [&](Team team) {
      for (const auto& [from, to, cells, fields] : moves) {
        const int i = cells.lo[0];
        for (int k = cells.lo[2]; k < cells.hi[2]; ++k) {
          for (int j = cells.lo[1]; j < cells.hi[1]; ++j) {
            if (static_cast<int>(static_cast<unsigned>(j + k) % team.size) != team.worker) continue;
            for (int f = 0; f < fields; ++f) {
              std::copy_n(from.at(i, j, k, f), cells.size(0), to.at(i, j, k, f));
            }
          }
        }
      }
    });
  }

  // A task is one field of a move, whose six source planes then stay in cache as z advances.
  // Threads that run at the same time take different fields, and so never share a cache line.
  void resample(Transfer transfer, std::span<const Move> moves) override {
    for_each(kFields * std::ssize(moves), [&](int task) {
      const Move& move = moves[task / kFields];
      transfers_.resample(transfer, move.from, move.to, move.cells, task % kFields);
    });
  }

  void reflect(const Grid& grid) override {
    const int i = grid.box.lo[0], rows = grid.box.size(1);
    for_each(-grid.box.lo[2] * rows, [&](int task) {
      const int j = grid.box.lo[1] + task % rows, k = task / rows;
      for (int f = 0; f < kFields; ++f) {
        const double* row = grid.at(i, j, k, f);
        std::transform(row, row + grid.field, grid.at(i, j, -1 - k, f),
                       [sign = kParity[f]](double x) { return sign * x; });
      }
    });
  }

  void blend(const Blend& blend) override {
    const Grid& grid = blend.to.grid;
    const Box& cells = blend.to.cells;
    for_each(cells.size(2), [&](int plane) {
      const auto [a, b, c] = blend.weight;
      const auto [p, q, r] = blend.from;
      for (int j = cells.lo[1]; j < cells.hi[1]; ++j) {
        for (int f = 0; f < kFields; ++f) {
          const int64_t first = grid.offset(cells.lo[0], j, cells.lo[2] + plane) + f * grid.field;
          for (int64_t x = first; x < first + cells.size(0); ++x) {
            grid.data[x] = a * p[x] + b * q[x] + c * r[x];
          }
        }
      }
    });
  }

  void project(std::span<const Block> blocks) override {
    for_each_tile(blocks, std::identity(), [&](const Block& block, const Box& tile) {
      stencils_.project(block.grid, tile);
    });
  }

  bool stage(std::span<const StageJob> jobs) override {
    std::atomic<bool> finite = true;
    const auto block_of = [](const StageJob& job) { return Block{job.stage.input, job.cells}; };
    for_each_tile(jobs, block_of, [&](const StageJob& job, const Box& tile) {
      if (!stencils_.stage(job.stage, tile)) finite = false;
      if (job.stage.radiates && !radiate(job.stage, tile)) finite = false;
    });
    return finite;
  }

  void constraints(std::span<const ConstraintJob> jobs) override {
    const auto block_of = [](const ConstraintJob& job) { return Block{job.state, job.cells}; };
    for_each_tile(jobs, block_of, [&](const ConstraintJob& job, const Box& tile) {
      stencils_.constraints(job.state, job.patch, job.h, job.out, tile);
    });
  }

  void sum_squares(const Block& block, double* sums) override {
    const Box& cells = block.cells;
    for_each(cells.size(2) * kConstraints, [&](int task) {
      const int k = cells.lo[2] + task / kConstraints;
      double total = 0;
      for (int j = cells.lo[1]; j < cells.hi[1]; ++j) {
        const double* row = block.grid.at(cells.lo[0], j, k, task % kConstraints);
        total += std::inner_product(row, row + cells.size(0), row, 0.0);
      }
      sums[task] = total;
    });
  }

  void sample(const Samples& samples, const Block& now, const Grid& curved) override {
    for_each(now.cells.size(2),
             [&](int plane) { sample_plane(samples, now, curved, now.cells.lo[2] + plane); });
  }

  void integrate(const Samples& samples, const Rings& rings) override {
    for_each(rings.count, [&](int ring) { integrate_ring(samples, rings, ring); });
  }

 private:
  void for_each(int64_t count, const auto& task) const {
    if (count == 0) return;
    TaskQueue queue(count);
    parallel(threads_, [&](Team) { queue.drain(task); });
  }

  void for_each_tile(const auto& jobs, const auto& block_of, const auto& task) const {
    std::vector<Block> blocks(jobs.size());
    std::ranges::transform(jobs, blocks.begin(), block_of);
    const std::vector<Tile> tiles = tiles_of(blocks, threads_);
    for_each(std::ssize(tiles), [&](int n) { task(jobs[tiles[n].block], tiles[n].cells); });
  }

  int threads_;
  Isa isa_;
  const StencilKernels& stencils_;
  const TransferKernels& transfers_;
};

}  // namespace

std::shared_ptr<Backend> cpu_backend(const Context& context) {
  return std::make_shared<CpuBackend>(context);
}

}  // namespace tilewright::bbh
