#include "bbh/initial_data/spectral.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "bbh/mesh/window.h"
#include "common/program.h"
#include "matrix/dense.h"

// LAPACK. Each trailing length is that of a character argument.
extern "C" {
// NOLINTBEGIN(readability-identifier-naming)
void dgees_(const char* vectors, const char* sort, void* select, const int* n, double* a,
            const int* lda, int* selected, double* real, double* imaginary, double* z,
            const int* ldz, double* work, const int* lwork, int* flags, int* info, size_t, size_t);
void dtrsyl_(const char* op_a, const char* op_b, const int* sign, const int* m, const int* n,
             const double* a, const int* lda, const double* b, const int* ldb, double* c,
             const int* ldc, double* scale, int* info, size_t, size_t);
// NOLINTEND(readability-identifier-naming)
}

namespace tilewright::bbh {
namespace {

using matrix::gemm;
using std::numbers::pi;

template <class T>
matrix::Strided<T> dense(T* data, int rows, int cols) {
  return {data, rows, cols, cols, 1};
}

// The barycentric weight of Chebyshev node i.
double barycentric(const std::vector<double>& nodes, size_t i) {
  return (i % 2 == 0 ? 1 : -1) * std::sqrt(1 - nodes[i] * nodes[i]);
}

// The weight of each node in the interpolant at x.
std::vector<double> chebyshev_weights(const std::vector<double>& nodes, double x) {
  std::vector<double> weights(nodes.size(), 1);
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const double other : nodes) {
      if (other != nodes[i]) weights[i] *= (x - other) / (nodes[i] - other);
    }
  }
  return weights;
}

std::vector<double> fourier_weights(const std::vector<double>& nodes, double phi) {
  const int n = std::ssize(nodes);
  std::vector<double> weights(n);
  for (int k = 0; k < n; ++k) {
    for (int m = -n / 2; m < n / 2; ++m) weights[k] += std::cos(m * (phi - nodes[k])) / n;
  }
  return weights;
}

// The matrices that take nodal values to the interpolant's first and second derivatives.
std::array<std::vector<double>, 2> differentiation(const std::vector<double>& nodes) {
  const size_t n = nodes.size();
  std::vector<double> first(n * n), second(n * n);
  for (size_t i = 0; i < n; ++i) {
    double *D = &first[i * n], *DD = &second[i * n];
    for (size_t j = 0; j < n; ++j) {
      if (j == i) continue;
      D[j] = barycentric(nodes, j) / barycentric(nodes, i) / (nodes[i] - nodes[j]);
      D[i] -= D[j];
    }
    for (size_t j = 0; j < n; ++j) {
      if (j == i) continue;
      DD[j] = 2 * D[j] * (D[i] - 1 / (nodes[i] - nodes[j]));
      DD[i] -= DD[j];
    }
  }
  return {first, second};
}

// ∂_X² + coth X ∂_X - m² / sinh²X, transposed. It differentiates v, not u.
std::vector<double> radial_matrix(const std::vector<double>& nodes, int m) {
  const size_t n = nodes.size();
  const auto [D, DD] = differentiation(nodes);
  std::vector<double> matrix(n * n);
  for (size_t i = 0; i < n; ++i) {
    const double a = (nodes[i] + 1) / 2, X = 2 * std::atanh(a), A_X = 1 - a * a;
    for (size_t j = 0; j < n; ++j) {
      const double u_A = (i == j ? 1 : 0) + (nodes[i] - 1) * D[i * n + j];
      const double u_AA = 2 * D[i * n + j] + (nodes[i] - 1) * DD[i * n + j];
      matrix[j * n + i] = A_X * (A_X * u_AA + (1 / std::tanh(X) - a) * u_A) / (nodes[j] - 1);
    }
    matrix[i * n + i] -= std::pow(m / std::sinh(X), 2);
  }
  return matrix;
}

// ∂_R² + cot R ∂_R - m² / sin²R
std::vector<double> polar_matrix(const std::vector<double>& nodes, int m) {
  const size_t n = nodes.size();
  const auto [D, DD] = differentiation(nodes);
  std::vector<double> matrix(n * n);
  for (size_t i = 0; i < n; ++i) {
    const double B = nodes[i], R = pi / 2 + 2 * std::atan(B), B_R = (1 + B * B) / 2;
    for (size_t j = 0; j < n; ++j) {
      matrix[i * n + j] = B_R * (B_R * DD[i * n + j] + (B + 1 / std::tan(R)) * D[i * n + j]);
    }
    matrix[i * n + i] -= std::pow(m / std::sin(R), 2);
  }
  return matrix;
}

}  // namespace

Point to_cartesian(const Point& spectral) {
  const double X = 2 * std::atanh((spectral(0) + 1) / 2), R = pi / 2 + 2 * std::atan(spectral(1));
  const double rho = std::sinh(X) * std::sin(R);
  return {std::cosh(X) * std::cos(R), rho * std::cos(spectral(2)), rho * std::sin(spectral(2))};
}

Point to_spectral(const Point& cartesian) {
  const auto [x, y, z] = cartesian.x;
  const double rho2 = y * y + z * z, p = (x * x + rho2 - 1) / 2, q = std::sqrt(p * p + rho2);
  // sinh²X = q + p and sin²R = q - p. Both halve by identities, which spares four transcendentals.
  const double sinh_X = std::sqrt(q + p), cosh_X = std::sqrt(1 + q + p);
  const double sin_R = std::sqrt(q - p), cos_R = x / cosh_X;
  const double phi = std::atan2(z, y);
  return {2 * sinh_X / (1 + cosh_X) - 1, -cos_R / (1 + sin_R), phi < 0 ? phi + 2 * pi : phi};
}

SpectralGrid::SpectralGrid(const std::array<int, 3>& sizes) {
  for (int axis = 0; axis < 3; ++axis) {
    const int n = sizes[axis];
    for (int i = 0; i < n; ++i) {
      nodes_[axis].push_back(axis < 2 ? -std::cos(pi * (i + 0.5) / n) : 2 * pi * i / n);
    }
  }
}

Point SpectralGrid::node(size_t index) const {
  return {nodes_[0][index % size(0)], nodes_[1][index / size(0) % size(1)],
          nodes_[2][index / size(0) / size(1)]};
}

double SpectralGrid::spectral_sum(const Nodal& v, const Point& at) const {
  const std::vector<double> along_A = chebyshev_weights(nodes_[0], at(0));
  const std::vector<double> along_B = chebyshev_weights(nodes_[1], at(1));
  double total = 0;
  size_t index = 0;
  for (const double c : fourier_weights(nodes_[2], at(2))) {
    for (const double b : along_B) {
      for (const double a : along_A) total += a * b * c * v[index++];
    }
  }
  return total;
}

double SpectralGrid::local_sum(const Nodal& v, const Point& at) const {
  const auto sliding = [&](int axis) {
    const std::vector<double>& x = nodes_[axis];
    const int below = std::ranges::upper_bound(x, at(axis)) - x.begin();
    return Window(std::clamp(below - kNodes / 2, 0, size(axis) - kNodes), at(axis),
                  [&](int n) { return x[n]; });
  };
  const double turn = at(2) / nodes_[2][1];
  const Window A = sliding(0), B = sliding(1), phi(static_cast<int>(turn) + 1 - kNodes / 2, turn);
  double total = 0;
  for (int c = 0; c < kNodes; ++c) {
    const int k = (phi.first + c + size(2)) % size(2);
    for (int b = 0; b < kNodes; ++b) {
      const double* row = &v[(k * size(1) + B.first + b) * size(0) + A.first];
      double line = 0;
      for (int a = 0; a < kNodes; ++a) line += A.weight[a] * row[a];
      total += phi.weight[c] * B.weight[b] * line;
    }
  }
  return total;
}

// LAPACK sees the transpose, so T comes out lower and not upper quasi-triangular.
FlatLaplacian::Factor FlatLaplacian::schur_form(std::vector<double> matrix, int n) {
  Factor factor{matrix, std::move(matrix), std::vector<double>(n * n)};
  const int work_size = 8 * n;
  std::vector<double> real(n), imaginary(n), work(work_size);
  int selected = 0, info = 0;
  dgees_("V", "N", nullptr, &n, factor.T.data(), &n, &selected, real.data(), imaginary.data(),
         factor.Z.data(), &n, work.data(), &work_size, nullptr, &info, 1, 1);
  if (info != 0) throw program::Failure("LAPACK's dgees failed with status ", info);
  return factor;
}

FlatLaplacian::FlatLaplacian(const SpectralGrid& grid, const Context& context)
    : nA_(grid.size(0)), nB_(grid.size(1)), nphi_(grid.size(2)), context_(context) {
  for (int row = 0; row < nphi_; ++row) {
    const int m = (row + 1) / 2;
    const double norm = std::sqrt((m == 0 || 2 * m == nphi_ ? 1.0 : 2.0) / nphi_);
    for (const double phi : grid.nodes(2)) {
      fourier_.push_back(norm * (row > 0 && row % 2 == 0 ? std::sin(m * phi) : std::cos(m * phi)));
    }
  }
  for (int m = 0; m <= nphi_ / 2; ++m) {
    modes_.push_back({schur_form(radial_matrix(grid.nodes(0), m), nA_),
                      schur_form(polar_matrix(grid.nodes(1), m), nB_)});
  }
}

// Calls work(mode, plane, spare) on each Fourier component of u, which it changes in place.
Nodal FlatLaplacian::in_each_mode(const Nodal& u, const auto& work) const {
  const int area = nA_ * nB_;
  const auto fourier = dense(fourier_.data(), nphi_, nphi_);
  Nodal planes(u.size()), result(u.size()), spare(area);
  gemm(1.0, fourier, dense(&u[0], nphi_, area), 0.0, dense(&planes[0], nphi_, area), context_);
  for (int row = 0; row < nphi_; ++row) {
    work(modes_[(row + 1) / 2], dense(&planes[row * area], nB_, nA_), dense(&spare[0], nB_, nA_));
  }
  gemm(1.0, fourier.transposed(), dense(&planes[0], nphi_, area), 0.0,
       dense(&result[0], nphi_, area), context_);
  return result;
}

Nodal FlatLaplacian::operator()(const Nodal& u) const {
  return in_each_mode(u, [&](const Mode& mode, auto plane, auto spare) {
    std::copy_n(plane.data, nA_ * nB_, spare.data);
    gemm(1.0, spare, dense(mode.A.matrix.data(), nA_, nA_), 0.0, plane, context_);
    gemm(1.0, dense(mode.B.matrix.data(), nB_, nB_), spare, 1.0, plane, context_);
  });
}

Nodal FlatLaplacian::solve(const Nodal& f) const {
  return in_each_mode(f, [&](const Mode& mode, auto plane, auto spare) {
    const auto Z_A = dense(mode.A.Z.data(), nA_, nA_), Z_B = dense(mode.B.Z.data(), nB_, nB_);
    gemm(1.0, Z_B, plane, 0.0, spare, context_);
    gemm(1.0, spare, Z_A.transposed(), 0.0, plane, context_);
    const int plus = 1;
    double scale = 1;
    int info = 0;  // 1 for a nearly singular mode, which the caller's iteration would then show
    dtrsyl_("N", "N", &plus, &nA_, &nB_, mode.A.T.data(), &nA_, mode.B.T.data(), &nB_, plane.data,
            &nA_, &scale, &info, 1, 1);
    gemm(1 / scale, Z_B.transposed(), plane, 0.0, spare, context_);
    gemm(1.0, spare, Z_A, 0.0, plane, context_);
  });
}

}  // namespace tilewright::bbh
