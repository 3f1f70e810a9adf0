// The integrands on an extraction sphere, and their sums around one latitude:
//
//   r Ψ_lm = r ∮ Ψ4 conj(₋₂Y_lm) dΩ            M = ∮ V^i n_i dS
//   P_i = ∮ χ^(-3/2) (k_ij / χ - K δ_ij) n_j dS / 8π
//   J_z = ∮ χ^(-3/2) n_i (x A^i_y - y A^i_x) dS / 8π
#pragma once

#include "bbh/equations/radiation.h"
#include "bbh/equations/stencil.h"
#include "bbh/mesh/window.h"

namespace tilewright::bbh {

// Up to this l, the harmonics' alternating sums keep ten digits.
inline constexpr int kMaxDegree = 16;

// What is formed on the grid and then interpolated.
struct Sample {
  Weyl psi4;
  double chi, K;
  Point V;
  Symmetric<double> gamma, A;

  TILEWRIGHT_POINTWISE double& operator[](int n) { return reinterpret_cast<double*>(this)[n]; }
};
inline constexpr int kSampleSize = sizeof(Sample) / sizeof(double);

// Samples on a box of a level's cells, which may reach below the mirror plane: [z][y][x][sample].
struct Samples {
  double* data;
  Box box, patch;
  double h;

  TILEWRIGHT_POINTWISE double* at(int i, int j, int k) const {
    const int64_t row = int64_t{k - box.lo[2]} * box.size(1) + j - box.lo[1];
    return data + (row * box.size(0) + i - box.lo[0]) * kSampleSize;
  }

  // Sets a cell and its mirror image. Ψ4 takes its curvature from `curved`.
  TILEWRIGHT_POINTWISE void take(const Grid& now, const Grid& curved, int i, int j, int k) const {
    Fields<Jet<double>> u;
    Fields<double> y = diagnostic_jets(u, curved, patch, h, i, j, k);
    const Geometry<double> slice(y, u);
    if (curved.data != now.data) y = diagnostic_jets(u, now, patch, h, i, j, k);
    const Weyl psi = psi4(y, u, slice, {(i + 0.5) * h, (j + 0.5) * h, (k + 0.5) * h});
    Sample sample{psi, y.chi, y.K, mass_flux(y, u), y.gamma, y.A};
    Sample parity{{1, -1}, 1, 1, kParity.beta, kParity.gamma, kParity.A};
    TILEWRIGHT_UNROLL(kSampleSize)
    for (int n = 0; n < kSampleSize; ++n) {
      store(at(i, j, k) + n, sample[n]);
      if (-1 - k >= box.lo[2]) store(at(i, j, -1 - k) + n, parity[n] * sample[n]);
    }
  }

  TILEWRIGHT_POINTWISE Window window(double x, int axis) const {
    return window_at(x, patch, axis, h);
  }

  // Adds `weight` times the value at (x, y) on plane k.
  TILEWRIGHT_POINTWISE void add_to(Sample& total, double weight, const Window& x, const Window& y,
                                   int k) const {
    for (int b = 0; b < kNodes; ++b) {
      for (int a = 0; a < kNodes; ++a) {
        const double* cell = at(x.first + a, y.first + b, k);
        const double product = weight * y.weight[b] * x.weight[a];
        TILEWRIGHT_UNROLL(kSampleSize)
        for (int n = 0; n < kSampleSize; ++n) total[n] += product * load<double>(cell + n);
      }
    }
  }
};

// Sums around one latitude. There is a pair of numbers after them for each m: Σ Ψ4 e^-imφ.
enum RingSum { kMass, kMomentumX, kMomentumY, kSpin, kFourier };

constexpr int sums_per_ring(int l_max) { return kFourier + 2 * (2 * l_max + 1); }

// Some latitudes of the spheres, all with the same longitudes.
struct Rings {
  int count, longitudes, l_max;
  const double* circles;     // [count][radius, cos θ]
  const double* directions;  // [longitudes][cos φ, sin φ]
  double* sums;              // [count][sums_per_ring]
};

// Adds the term of one longitude. interpolate(x) is the sample at a point.
TILEWRIGHT_POINTWISE void add_point(const Rings& rings, int ring, int longitude,
                                    const auto& interpolate, double* sums) {
  const auto r = load<double>(rings.circles + 2 * ring);
  const auto z = load<double>(rings.circles + 2 * ring + 1);
  const auto cosine = load<double>(rings.directions + 2 * longitude);
  const auto sine = load<double>(rings.directions + 2 * longitude + 1);
  const double rho = std::sqrt(1 - z * z);
  const Point n{rho * cosine, rho * sine, z};
  const Sample s = interpolate(Point{r * n(0), r * n(1), r * z});

  const double density = 1 / (8 * std::numbers::pi * s.chi * std::sqrt(s.chi));
  const Point A_n = s.A * n, g_n = s.gamma * n, raised = s.A * (inverse(s.gamma) * n);
  const auto momentum = [&](int i) { return (A_n(i) + g_n(i) * s.K / 3) / s.chi - s.K * n(i); };
  sums[kMass] += dot(s.V, n);
  sums[kMomentumX] += density * momentum(0);
  sums[kMomentumY] += density * momentum(1);
  sums[kSpin] += density * r * (n(0) * raised(1) - n(1) * raised(0));

  double* fourier = sums + kFourier + 2 * rings.l_max;
  for (int sign = -1; sign <= 1; sign += 2) {
    Weyl term = s.psi4;
    for (int m = 0; m <= rings.l_max; ++m) {
      if (m > 0 || sign > 0) {
        fourier[2 * sign * m] += term.real;
        fourier[2 * sign * m + 1] += term.imaginary;
      }
      term = {term.real * cosine + sign * term.imaginary * sine,
              term.imaginary * cosine - sign * term.real * sine};
    }
  }
}

}  // namespace tilewright::bbh
