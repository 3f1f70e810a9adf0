#include "bbh/diagnostics/spheres.h"

#include "bbh/equations/sphere.h"

namespace tilewright::bbh {
namespace {

using Complex = std::complex<double>;
using std::numbers::pi;

// Samples, in `memory`, of all cells that the largest sphere reads. Every rank gets all of them.
// On level 0 the reference takes the curvature that its last right-hand side left behind.
Samples sample_grid(const Spacetime& spacetime, const Level& level, double radius, Parcel& memory,
                    const Workers& workers) {
  const State& curved = level.number == 0 ? spacetime.last_input : level.cur;
  fill_ghosts(level.cur, workers);
  fill_ghosts(curved, workers);
  Samples samples{nullptr, {}, level.patches[0].cells, level.h};
  for (int axis = 0; axis < 3; ++axis) {
    samples.box = samples.box.with(axis, samples.window(axis == 2 ? 0 : -radius, axis).first,
                                   samples.window(radius, axis).first + kNodes);
  }
  memory.resize(kSampleSize * samples.box.volume());
  samples.data = memory.data();
  for (size_t n = 0; n < curved.size(); ++n) {
    const Block own{level.cur[n].grid, samples.box & level.cur[n].cells};
    if (!curved[n].is_mine() || own.cells.empty()) continue;
    workers.backend->sample(samples, own, curved[n].grid);
  }
  if (workers.ranks.size() > 1) {
    workers.ranks.reduce(memory.fetch(), MPI_SUM);  // exact: all terms but one are zero
    memory.send();
  }
  return samples;
}

}  // namespace

Spheres::Spheres(const Case& setup)
    : setup_(setup), latitudes_(northern_latitudes(setup.sphere_N)) {
  for (const Latitude& latitude : latitudes_) {
    for (int l = 2; l <= setup.l_max; ++l) {
      for (int m = -l; m <= l; ++m) {
        north_.push_back(spin_weighted_harmonic(l, m, latitude.cosine));
        south_.push_back(spin_weighted_harmonic(l, m, -latitude.cosine));
      }
    }
  }
}

std::vector<double> Spheres::ring_sums(const Spacetime& spacetime, const Workers& workers) const {
  Backend& backend = *workers.backend;
  Parcel memory(backend);
  const Samples samples = sample_grid(spacetime, spacetime.levels[setup_.extraction_level],
                                      setup_.radii.front(), memory, workers);

  const int N = setup_.sphere_N, rings = N * std::ssize(setup_.radii);
  const auto share = [&](int rank) { return rings * rank / workers.ranks.size(); };
  const int first = share(workers.ranks.rank()), count = share(workers.ranks.rank() + 1) - first;
  Parcel circles(backend, 2 * count), directions(backend, 2 * 4 * N);
  for (int n = 0; n < count; ++n) {
    circles.host()[2 * n] = setup_.radii[(first + n) / N];
    circles.host()[2 * n + 1] = latitudes_[(first + n) % N].cosine;
  }
  for (int n = 0; n < 4 * N; ++n) {
    const double phi = 2 * pi * (n + 0.5) / (4 * N);
    directions.host()[2 * n] = std::cos(phi);
    directions.host()[2 * n + 1] = std::sin(phi);
  }
  circles.send();
  directions.send();

  const int per_ring = sums_per_ring(setup_.l_max);
  Parcel sums(backend, rings * per_ring);
  backend.integrate(samples, {count, 4 * N, setup_.l_max, circles.data(), directions.data(),
                              sums.data() + first * per_ring});
  const std::span<double> table = sums.fetch();
  workers.ranks.reduce(table, MPI_SUM);
  return {table.begin(), table.end()};
}

std::vector<SphereIntegrals> Spheres::measure(const Spacetime& spacetime,
                                              const Workers& workers) const {
  const std::vector<double> table = ring_sums(spacetime, workers);
  const int l_max = setup_.l_max, per_ring = sums_per_ring(l_max), N = setup_.sphere_N;
  const int rings = N * std::ssize(setup_.radii);
  const int modes = mode_count(l_max);
  std::vector<SphereIntegrals> spheres(setup_.radii.size(), {.modes = std::vector<Complex>(modes)});
  for (int ring = 0; ring < rings; ++ring) {
    const double r = setup_.radii[ring / N], *sums = &table[ring * per_ring];
    const double angle = latitudes_[ring % N].weight * 2 * pi / (4 * N), area = 2 * r * r * angle;
    SphereIntegrals& sphere = spheres[ring / N];
    sphere.M += area * sums[kMass];
    sphere.P_x += area * sums[kMomentumX];
    sphere.P_y += area * sums[kMomentumY];
    sphere.J_z += area * sums[kSpin];
    // Below the mirror plane Ψ4 is its conjugate.
    const Complex* fourier = reinterpret_cast<const Complex*>(sums + kFourier) + l_max;
    for (int l = 2; l <= l_max; ++l) {
      for (int m = -l; m <= l; ++m) {
        const int at = ring % N * modes + mode_index(l, m);
        sphere.modes[mode_index(l, m)] +=
            r * angle * (north_[at] * fourier[m] + south_[at] * std::conj(fourier[-m]));
      }
    }
  }
  return spheres;
}

}  // namespace tilewright::bbh
