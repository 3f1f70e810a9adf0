// The spectral grid of TwoPunctures (Ansorg, Brügmann and Tichy, PRD 70, 064011), and the flat
// Laplacian on it.
//
// With the punctures at x = ±b, coordinates A, B in (-1, 1) and φ cover all of space:
//
//   X = 2 artanh((A + 1) / 2)     R = π/2 + 2 arctan B
//   x = b cosh X cos R            ρ = b sinh X sin R            y + iz = ρ e^iφ
//
// The punctures are at A = -1, B = ∓1, and infinity at A = 1. Functions are u = (A - 1) v, where v
// is a Chebyshev × Chebyshev × Fourier interpolant. Nodal values are stored [φ][B][A].
#pragma once

#include <array>
#include <valarray>
#include <vector>

#include "bbh/equations/tensor.h"
#include "tilewright/context.h"

namespace tilewright::bbh {

using Nodal = std::valarray<double>;

// (A, B, φ) and (x, y, z) / b.
Point to_cartesian(const Point& spectral);
Point to_spectral(const Point& cartesian);

class SpectralGrid {
 public:
  explicit SpectralGrid(const std::array<int, 3>& sizes);

  int size(int axis) const { return static_cast<int>(nodes_[axis].size()); }
  size_t count() const { return nodes_[0].size() * nodes_[1].size() * nodes_[2].size(); }
  const std::vector<double>& nodes(int axis) const { return nodes_[axis]; }
  Point node(size_t index) const;

  // The interpolant of `v`.
  double spectral_sum(const Nodal& v, const Point& at) const;
  // The polynomial through the nearest 6 × 6 × 6 nodes, with which the reference fills its grids.
  double local_sum(const Nodal& v, const Point& at) const;

 private:
  std::array<std::vector<double>, 3> nodes_;
};

// L = b² (sinh²X + sin²R) Δ on nodal values of u. For each Fourier mode m it separates,
//
//   L = [∂_X² + coth X ∂_X - m² / sinh²X] + [∂_R² + cot R ∂_R - m² / sin²R],
//
// so L u = f is a Sylvester equation. Both matrices are brought to Schur form once, after which a
// solve is four small products and a substitution (Bartels and Stewart, Commun. ACM 15, 820).
class FlatLaplacian {
 public:
  FlatLaplacian(const SpectralGrid& grid, const Context& context);

  Nodal operator()(const Nodal& u) const;
  Nodal solve(const Nodal& f) const;

 private:
  // matrix = Z^T T Z, all row-major.
  struct Factor {
    std::vector<double> matrix, T, Z;
  };
  struct Mode {
    Factor A, B;  // a plane [B][A] is multiplied by A from the right, and by B from the left
  };
  static Factor schur_form(std::vector<double> matrix, int n);
  Nodal in_each_mode(const Nodal& u, const auto& work) const;

  int nA_, nB_, nphi_;
  Context context_;
  std::vector<double> fourier_;  // orthonormal rows: 1, cos φ, sin φ, cos 2φ, ...
  std::vector<Mode> modes_;
};

}  // namespace tilewright::bbh
