#include "bbh/resources.h"

#include <algorithm>
#include <iomanip>

#include "common/program.h"
#include "core/stopwatch.h"
#include "matrix/peak.h"

namespace tilewright::bbh {
namespace {

// The program, MPI, LAPACK and the initial data.
constexpr double kFixedBytes = 64 << 20;

// What transfers, regridding and diagnostics add to the Runge-Kutta steps of the full case.
constexpr double kOverhead = 1.2;

}  // namespace

double bytes_per_rank(const Case& setup, int ranks) {
  const auto slab = [&](double nx, double ny, double nz) {
    return slab_bytes(nx, ny, std::ceil(nz / ranks));
  };
  const double Ns = setup.static_cells, Nm = setup.moving_cells, buffers = 2 * kBuffer;
  const double coarsest = slab(Ns, Ns, Ns / 2);
  const double fixed = slab(Ns + buffers, Ns + buffers, Ns / 2 + kBuffer);
  // Boxes that are just short of parting make the largest patch: one that is a quarter empty.
  const double moving = std::max(slab(Nm * 4 / 3 + buffers, 2 * Nm + buffers, Nm / 2 + kBuffer),
                                 2 * slab(Nm + buffers + kReach, Nm + buffers, Nm / 2 + kBuffer));
  const int moving_levels = setup.levels - setup.first_moving_level;
  const double levels = coarsest + (setup.first_moving_level - 1) * fixed + moving_levels * moving;
  // Three states a level, and as scratch two stages, a midpoint, and staging with its messages.
  return 3 * levels + coarsest + 3.5 * std::max(fixed, moving_levels > 0 ? moving : 0) +
         kFixedBytes;
}

double evaluations_per_step(const Spacetime& spacetime) {
  double count = 0;
  for (const Level& level : spacetime.levels) {
    count += 4 * static_cast<double>(level.cells()) * spacetime.levels.front().dt / level.dt;
  }
  return count;
}

double estimate_seconds_per_step(const Case& setup, const Workers& workers) {
  constexpr int kSteps = 4;  // the first two touch new memory
  Spacetime spacetime(setup, workers.ranks.size());
  Level& level = spacetime.levels.back();
  level.cur.reshape(level.slabs, workers);
  Stepper stepper(workers, setup.coefficients);
  Boxes interiors;
  interiors.reserve(level.patches.size());
  for (const Patch& patch : level.patches) interiors.push_back(patch.interior);
  double best = INFINITY;
  for (int step = 0; step < kSteps; ++step) {
    const Stopwatch watch;
    stepper.step(level, interiors);
    best = std::min(best, watch.seconds());
  }
  return kOverhead * best * evaluations_per_step(spacetime) / (4.0 * level.cells());
}

double measure_peak(const Workers& workers) {
  constexpr int kTries = 10, kRounds = 1 << 20;  // a few milliseconds each
  double best = 0;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    MPI_Barrier(workers.ranks);
    const Stopwatch watch;
    const double flops = matrix::run_peak_loop(DType::f64, kRounds, workers.context);
    const double seconds = watch.seconds();
    best = std::max(
        best, workers.ranks.reduced(flops, MPI_SUM) / workers.ranks.reduced(seconds, MPI_MAX));
  }
  return best;
}

std::string duration(double seconds) {
  const auto in = [](double amount, const char* unit) {
    return program::join(std::fixed, std::setprecision(amount < 10 ? 2 : 1), amount, unit);
  };
  if (seconds < 600) return in(seconds, " s");
  return seconds < 7200 ? in(seconds / 60, " min") : in(seconds / 3600, " h");
}

}  // namespace tilewright::bbh
