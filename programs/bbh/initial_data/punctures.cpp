// Newton's method on G(u) = L⁻¹ (L u + W ψ⁻⁷), where W = b² (sinh²X + sin²R) Â² / 8.
//
// With the flat Laplacian inverted exactly, the Jacobian is 1 - L⁻¹ 7 W ψ⁻⁸: the identity and a
// compact operator. GMRES solves that in a few iterations at any resolution and any spin.

#include "bbh/initial_data/punctures.h"

#include <cmath>

#include "common/program.h"

namespace tilewright::bbh {
namespace {

// The masses settle by about a digit a step, and far more slowly near the greatest possible spin.
constexpr int kMaxNewtonSteps = 400;
// In u, and in the masses as a fraction of their sum. Rounding is a hundred times smaller.
constexpr double kTolerance = 1e-11;
// The masses move after every step, so a more exact one would gain nothing.
constexpr double kKrylovReduction = 1e-3;
constexpr size_t kMaxKrylovSteps = 30;

// The reference looks u up around positions that it has read with this many digits.
constexpr int kLookupDigits = 6;

double norm(const Nodal& x) { return std::sqrt((x * x).sum()); }

// GMRES in the form of conjugate residuals, which keeps the images of its directions orthonormal.
Nodal krylov_solve(const auto& apply, Nodal residual) {
  const double goal = kKrylovReduction * norm(residual);
  Nodal x(residual.size());
  std::vector<Nodal> directions, images;
  while (norm(residual) > goal && directions.size() < kMaxKrylovSteps) {
    Nodal direction = residual, image = apply(direction);
    for (size_t n = 0; n < images.size(); ++n) {
      const double overlap = (image * images[n]).sum();
      direction -= overlap * directions[n];
      image -= overlap * images[n];
    }
    const double length = norm(image), step = (residual * image).sum() / (length * length);
    x += step * direction;
    residual -= step * image;
    directions.emplace_back(direction / length);
    images.emplace_back(image / length);
  }
  return x;
}

// The parts of the equation that do not change, at each node.
struct Terms {
  Nodal weight, half_over_r[2], A_minus_1;

  // The solver's x is the evolution's y, and its y the evolution's -x.
  Terms(const Binary& binary, const SpectralGrid& grid)
      : weight(grid.count()), half_over_r{weight, weight}, A_minus_1(weight) {
    const double b = binary.separation / 2;
    for (size_t n = 0; n < grid.count(); ++n) {
      const Point x = to_cartesian(grid.node(n));
      const std::array offsets{Point{-b * x(1), b * (x(0) - 1), b * x(2)},
                               Point{-b * x(1), b * (x(0) + 1), b * x(2)}};
      const Symmetric<double> A = bowen_york(binary, offsets);
      const double r1 = std::sqrt(dot(offsets[0], offsets[0]));
      const double r2 = std::sqrt(dot(offsets[1], offsets[1]));
      weight[n] = r1 * r2 * dot(A, A) / 8;  // r1 r2 = b² (sinh²X + sin²R)
      half_over_r[0][n] = 0.5 / r1;
      half_over_r[1][n] = 0.5 / r2;
      A_minus_1[n] = grid.node(n)(0) - 1;
    }
  }
};

}  // namespace

Punctures::Punctures(const Binary& binary, const Context& context)
    : bare_masses(binary.masses),
      grid(binary.spectral_grid),
      handed_(binary),
      positions_(initial_positions(binary)) {
  const FlatLaplacian laplacian(grid, context);
  const Terms terms(binary, grid);
  const double b = binary.separation / 2, M1 = binary.masses[0], M2 = binary.masses[1];
  auto& [m1, m2] = bare_masses;
  Nodal u(grid.count());
  while (true) {
    const Nodal over_psi = 1.0 / (1.0 + m1 * terms.half_over_r[0] + m2 * terms.half_over_r[1] + u);
    const Nodal source = terms.weight * std::pow(over_psi, 7.0), slope = 7.0 * source * over_psi;
    const auto jacobian = [&](const Nodal& du) -> Nodal {
      return du - laplacian.solve(slope * du);
    };
    const Nodal residual = laplacian.solve(laplacian(u) + source);
    u -= krylov_solve(jacobian, residual);
    v = u / terms.A_minus_1;

    // Brandt and Brügmann's M_p = (1 + u_p) m_p + m1 m2 / 4b, and its inverse at fixed u.
    const double psi1 = 1 - 2 * grid.spectral_sum(v, {-1, -1, 0});
    const double psi2 = 1 - 2 * grid.spectral_sum(v, {-1, 1, 0});
    masses = {psi1 * m1 + m1 * m2 / (4 * b), psi2 * m2 + m1 * m2 / (4 * b)};
    const double miss = std::max(std::abs(masses[0] - M1), std::abs(masses[1] - M2)) / (M1 + M2);
    ++newton_steps;
    const bool sane = std::isfinite(miss + norm(residual)) && psi1 > 0 && psi2 > 0;
    if (sane && miss < kTolerance && std::abs(residual).max() < kTolerance) break;
    if (!sane || newton_steps == kMaxNewtonSteps) {
      throw program::Failure("the initial data diverge: after ", newton_steps,
                             " Newton steps the residual is ", norm(residual),
                             " and the bare masses are ", m1, " and ", m2,
                             "; lower the momenta or spins, or refine spectral_grid");
    }
    const double w = 4 * b * psi1 * psi2;
    const double s = std::sqrt(4 * w * M2 + std::pow(M1 - M2 + w, 2)) - w;
    bare_masses = {(s + M1 - M2) / (2 * psi1), (s - M1 + M2) / (2 * psi2)};
  }
  adm_mass = m1 + m2 - 4 * b * grid.spectral_sum(v, {1, 0, 0});

  for (int hole = 0; hole < 2; ++hole) {
    handed_.masses[hole] = to_digits(bare_masses[hole], kHandedDigits);
    for (double& x : handed_.momenta[hole].x) x = to_digits(x, kHandedDigits);
    for (double& x : handed_.spins[hole].x) x = to_digits(x, kHandedDigits);
  }
  const double y1 = to_digits(positions_[0](1), kLookupDigits);
  const double y2 = to_digits(positions_[1](1), kLookupDigits);
  centre_ = (y1 + y2) / 2;
  half_separation_ = (y1 - y2) / 2;
}

Point Punctures::coordinates(const Point& x) const {
  const double b = half_separation_;
  return to_spectral({(x(1) - centre_) / b, -x(0) / b, x(2) / b});
}

// χ = ψ⁻⁴, A_ij = ψ⁻⁶ Â_ij, and a lapse α = ψ⁻² that has already collapsed at the punctures.
Fields<double> Punctures::fields_at(const Point& x) const {
  const Point at = coordinates(x);
  double psi = 1 + (at(0) - 1) * grid.local_sum(v, at);
  std::array<Point, 2> offsets{};
  for (int hole = 0; hole < 2; ++hole) {
    offsets[hole] = vector([&](int i) { return x(i) - positions_[hole](i); });
    psi += handed_.masses[hole] / (2 * std::sqrt(dot(offsets[hole], offsets[hole])));
  }
  const double alpha = 1 / (psi * psi);
  const Symmetric<double> A = bowen_york(handed_, offsets);
  Fields<double> fields{};
  fields.chi = alpha * alpha - kFlat.chi;
  fields.A = symmetric([&](int i, int j) { return alpha * alpha * alpha * A(i, j); });
  fields.alpha = alpha - kFlat.alpha;
  return fields;
}

}  // namespace tilewright::bbh
