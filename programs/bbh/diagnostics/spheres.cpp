//   r Ψ_lm = r ∮ Ψ4 conj(₋₂Y_lm) dΩ            M = ∮ V^i n_i dS
//   P_i = ∮ χ^(-3/2) (k_ij / χ - K δ_ij) n_j dS / 8π
//   J_z = ∮ χ^(-3/2) n_i (x A^i_y - y A^i_x) dS / 8π

#include "bbh/diagnostics/spheres.h"

#include <bit>

#include "bbh/equations/radiation.h"
#include "bbh/equations/stencil.h"
#include "bbh/mesh/interpolation.h"

namespace tilewright::bbh {
namespace {

using Complex = std::complex<double>;
using std::numbers::pi;

// What is formed on the grid and then interpolated.
struct Sample {
  double real_psi4, imaginary_psi4, chi, K;
  Point V;
  Symmetric<double> gamma, A;
};
using GridSamples = Samples<sizeof(Sample) / sizeof(double)>;

constexpr Sample kSampleParity{1, -1, 1, 1, kParity.beta, kParity.gamma, kParity.A};

[[gnu::flatten]] Sample sample_cell(const Level& level, const Grid& now, const Grid& curved, int i,
                                    int j, int k) {
  const Box& patch = level.patches[0].cells;
  Fields<Jet<double>> u;
  Fields<double> y = diagnostic_jets(u, curved, patch, level.h, i, j, k);
  const Geometry<double> slice(y, u);
  if (curved.data != now.data) y = diagnostic_jets(u, now, patch, level.h, i, j, k);
  const Complex psi = psi4(y, u, slice, centre_of(i, j, k, level.h));
  return {psi.real(), psi.imag(), y.chi, y.K, mass_flux(y, u), y.gamma, y.A};
}

// On level 0 the reference takes the curvature that its last right-hand side left behind.
GridSamples sample_grid(const Spacetime& spacetime, const Level& level, double radius,
                        const Workers& workers) {
  const State& curved = level.number == 0 ? spacetime.last_input : level.cur;
  fill_ghosts(level.cur, workers);
  fill_ghosts(curved, workers);
  const Box& patch = level.patches[0].cells;
  Box box{};
  for (int axis = 0; axis < 3; ++axis) {
    box = box.with(axis, window_at(axis == 2 ? 0 : -radius, patch, axis, level.h).first,
                   window_at(radius, patch, axis, level.h).first + kNodes);
  }
  const auto sample = [&](size_t piece, int i, int j, int k) {
    return std::bit_cast<GridSamples::Values>(
        sample_cell(level, level.cur[piece].grid, curved[piece].grid, i, j, k));
  };
  return {box, level.cur, 0, std::bit_cast<GridSamples::Values>(kSampleParity), workers, sample};
}

// Sums around one latitude. There is a pair of numbers after them for each m: Σ Ψ4 e^-imφ.
enum RingSum { kMass, kMomentumX, kMomentumY, kSpin, kFourier };

[[gnu::flatten]] void add_point(const Sample& s, const Point& n, double r, Complex longitude,
                                int l_max, double* sums) {
  const double density = 1 / (8 * pi * s.chi * std::sqrt(s.chi));
  const Point A_n = s.A * n, g_n = s.gamma * n, raised = s.A * (inverse(s.gamma) * n);
  const auto momentum = [&](int i) { return (A_n(i) + g_n(i) * s.K / 3) / s.chi - s.K * n(i); };
  sums[kMass] += dot(s.V, n);
  sums[kMomentumX] += density * momentum(0);
  sums[kMomentumY] += density * momentum(1);
  sums[kSpin] += density * r * (n(0) * raised(1) - n(1) * raised(0));

  Complex* fourier = reinterpret_cast<Complex*>(sums + kFourier) + l_max;
  Complex ahead(s.real_psi4, s.imaginary_psi4), behind = ahead;
  fourier[0] += ahead;
  for (int m = 1; m <= l_max; ++m) {
    fourier[m] += behind *= std::conj(longitude);
    fourier[-m] += ahead *= longitude;
  }
}

}  // namespace

Spheres::Spheres(const Case& setup)
    : setup_(setup), latitudes_(northern_latitudes(setup.sphere_N)) {
  const int count = 4 * setup.sphere_N;
  for (int j = 0; j < count; ++j)
    longitudes_.push_back(std::polar(1.0, 2 * pi * (j + 0.5) / count));
  for (const Latitude& latitude : latitudes_) {
    for (int l = 2; l <= setup.l_max; ++l) {
      for (int m = -l; m <= l; ++m) {
        north_.push_back(spin_weighted_harmonic(l, m, latitude.cosine));
        south_.push_back(spin_weighted_harmonic(l, m, -latitude.cosine));
      }
    }
  }
}

std::vector<SphereIntegrals> Spheres::measure(const Spacetime& spacetime,
                                              const Workers& workers) const {
  const Level& level = spacetime.levels[setup_.extraction_level];
  const GridSamples samples = sample_grid(spacetime, level, setup_.radii.front(), workers);
  const auto window = [&](double x, int axis) {
    return window_at(x, level.patches[0].cells, axis, level.h);
  };

  const int l_max = setup_.l_max, per_ring = kFourier + 2 * (2 * l_max + 1), N = setup_.sphere_N;
  const int rings = N * std::ssize(setup_.radii);
  std::vector<double> table(rings * per_ring);
  workers.for_each(rings, [&](int ring) {
    if (ring % workers.ranks.size() != workers.ranks.rank()) return;
    const double r = setup_.radii[ring / N], z = latitudes_[ring % N].cosine;
    const double rho = std::sqrt(1 - z * z);
    const GridSamples plane = samples.slice(window(r * z, 2));
    std::vector<double> sums(per_ring);
    for (const Complex& longitude : longitudes_) {
      const Point n{rho * longitude.real(), rho * longitude.imag(), z};
      const auto sample = std::bit_cast<Sample>(plane.at(window(r * n(0), 0), window(r * n(1), 1)));
      add_point(sample, n, r, longitude, l_max, sums.data());
    }
    std::ranges::copy(sums, &table[ring * per_ring]);
  });
  workers.ranks.reduce(std::span(table), MPI_SUM);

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
