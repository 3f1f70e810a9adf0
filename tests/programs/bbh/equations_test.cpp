// The stencil kernels on one tile. These need no MPI, so they also run in builds for other CPUs.
#include <cmath>

#include "bbh/cpu/kernels.h"
#include "bbh/equations/radiation.h"
#include "bbh/mesh/boxes.h"
#include "core/dispatch.h"
#include "programs/bbh/cells.h"
#include "support/levels.h"
#include "support/vectors.h"

namespace tilewright::bbh {
namespace {

// A patch's fields with their ghost planes, which are flat space or the mirror image.
class Sample {
 public:
  Sample(const Box& cells, double h) : cells_(cells), h_(h) {
    const Box box = cells.with(2, cells.lo[2] - kReach, cells.hi[2] + kReach);
    const int64_t field = round_up(box.size(0), kLineCells), row = kFields * field;
    const int64_t plane = row * box.size(1), doubles = plane * box.size(2);
    grid = {reinterpret_cast<double*>(memory_.reserve(8 * doubles)), box, field, row, plane};
    std::fill_n(grid.data, doubles, 0);
  }

  // With `fields` at the centre of each cell.
  Sample(const Box& cells, double h, const auto& fields) : Sample(cells, h) {
    for_each_cell(cells, [&](int i, int j, int k) {
      Fields<double> u = fields(centre_of(i, j, k, h));
      for (int f = 0; f < kFields; ++f) *grid.at(i, j, k, f) = u[f];
    });
    reflect();
  }

  void project(const StencilKernels& kernels) const {
    kernels.project(grid, cells_);
    reflect();
  }

  // A stage of weight 1 that starts from zero leaves the right-hand side as its total.
  Sample rates(const StencilKernels& kernels) const {
    const Sample start(cells_, h_), output(cells_, h_);
    Sample total(cells_, h_);
    kernels.stage({.patch = cells_,
                   .h = h_,
                   .coefficients = {.dissipation = 0.15, .eta = 2, .chi_floor = 1e-5},
                   .input = grid,
                   .start = start.grid.data,
                   .partial = start.grid.data,
                   .total = total.grid.data,
                   .output = output.grid.data,
                   .total_weight = 1,
                   .output_weight = 0},
                  cells_);
    return total;
  }

  Sample constraints(const StencilKernels& kernels) const {
    Sample out(cells_, h_);
    kernels.constraints(grid, cells_, h_, out.grid, cells_);
    return out;
  }

  Grid grid{};

 private:
  void reflect() const {
    for_each_cell(cells_.with(2, grid.box.lo[2], 0), [&](int i, int j, int k) {
      for (int f = 0; f < kFields; ++f)
        *grid.at(i, j, k, f) = kParity[f] * *grid.at(i, j, -1 - k, f);
    });
  }

  Box cells_;
  double h_;
  Workspace memory_;
};

class Equations : public test::OnLevel {
 protected:
  const StencilKernels& kernels = table_for_width<StencilKernels>(GetParam());
};

// Schwarzschild's hole of mass 1 in Kerr-Schild coordinates. Nothing in it depends on time, it has
// a shift, and it is not conformally flat, so every term of the equations takes part.
Fields<double> kerr_schild(const Point& x) {
  const double r = std::sqrt(dot(x, x)), f = 1 + 2 / r, alpha = 1 / std::sqrt(f);
  const Point n = vector([&](int i) { return x(i) / r; });
  Fields<double> u{};
  u.chi = 1 / std::cbrt(f);
  u.K = 2 * std::pow(alpha, 3) / (r * r) * (1 + 3 / r);
  u.gamma = symmetric([&](int i, int j) { return u.chi * ((i == j) + 2 / r * n(i) * n(j)); });
  u.A = symmetric([&](int i, int j) {
    const double K_ij = 2 * alpha / (r * r) * ((i == j) - (2 + 1 / r) * n(i) * n(j));
    return u.chi * K_ij - u.gamma(i, j) * u.K / 3;
  });
  const double divergence =
      4 / (3 * r * r) * std::pow(f, -5.0 / 3) + 2 / r * (u.chi * u.chi - 1 / u.chi);
  u.Gamma = vector([&](int i) { return -divergence * n(i); });
  u.alpha = alpha;
  u.beta = vector([&](int i) { return 2 / (r * f) * n(i); });
  for (int field = 0; field < kFields; ++field) u[field] -= kFlat[field];
  return u;
}

TEST_P(Equations, ConvergeAtFourthOrderOnAStationaryHole) {
  constexpr int kGeometricFields = 17;  // the gauge that follows them does not stand still
  std::array<double, kGeometricFields + kConstraints> squares[2] = {};
  for (const int refinement : {1, 2}) {
    const int n = 12 * refinement;
    const Box region{{2 * n, -2 * n, 0}, {3 * n, -n, n}};
    const Sample hole(grown(region, kReach), 1.0 / n, kerr_schild);
    const Sample rates = hole.rates(kernels), violations = hole.constraints(kernels);
    for_each_cell(region, [&](int i, int j, int k) {
      for (int f = 0; f < kGeometricFields + kConstraints; ++f) {
        const double error = f < kGeometricFields
                                 ? *rates.grid.at(i, j, k, f)
                                 : *violations.grid.at(i, j, k, f - kGeometricFields);
        squares[refinement - 1][f] += error * error / region.volume();
      }
    });
  }
  for (int f = 0; f < kGeometricFields + kConstraints; ++f) {
    EXPECT_LT(std::sqrt(squares[1][f]), 1e-6) << "field " << f;
    EXPECT_NEAR(std::log2(squares[0][f] / squares[1][f]) / 2, 4, 0.25) << "field " << f;
  }
}

// Each stencil of the advection, the fall-backs too, differentiates a quartic exactly.
TEST_P(Equations, AdvectAQuarticExactlyUpToTheFaces) {
  const Box patch{{-5, -4, 0}, {6, 5, 7}};
  for (const double speed : {0.3, -0.3}) {
    const auto fields = [&](const Point& x) {
      Fields<double> u{};
      u.beta = {speed, -speed, speed * x(2)};
      u.B(0) = sum([&](int i) { return std::pow(x(i), 4); });
      return u;
    };
    const Sample rates = Sample(patch, 0.25, fields).rates(kernels);
    for_each_cell(grown(patch, -1), [&](int i, int j, int k) {
      const Point x = centre_of(i, j, k, 0.25);
      const Fields<double> u = fields(x);
      const double advection = sum([&](int n) { return u.beta(n) * 4 * std::pow(x(n), 3); });
      ASSERT_NEAR(*rates.grid.at(i, j, k, kBetaField + 3), advection - 2 * u.B(0), 1e-12);
    });
  }
}

TEST_P(Equations, ProjectionRestoresTheAlgebraicConstraints) {
  const Box patch{{0, 0, 0}, {13, 2, 2}};
  const Sample state(patch, 1, [](const Point& x) {
    Fields<double> u{};
    const double scale = std::pow(4, x(0) - 3);  // determinants from 1e-5 to 1e17
    u.gamma = {scale - 1, 0.2 * scale, -0.1 * scale, 2 * scale - 1, 0.3 * scale, scale - 1};
    u.A = {0.5, x(1), -0.25, 1, x(2), 0.125};
    return u;
  });
  state.project(kernels);
  for_each_cell(patch, [&](int i, int j, int k) {
    Fields<double> u;
    for (int f = 0; f < kFields; ++f) u[f] = *state.grid.at(i, j, k, f) + kFlat[f];
    EXPECT_NEAR(determinant(u.gamma), 1, 1e-14);
    EXPECT_NEAR(dot(inverse(u.gamma), u.A), 0, 1e-14);
  });
}

TEST_P(Equations, MatchTheReference) {
  const auto files = test::read_vectors("bbh");
  if (files.empty()) GTEST_SKIP() << "no bbh vectors; set TILEWRIGHT_VECTORS";
  const auto& tensors = files.at(0).tensors;
  const Box patch{{0, 0, 0}, {12, 11, 9}};
  const double h = files[0].numbers.at("h");
  const Sample state(patch, h, [&](const Point& x) {
    const Vector<int> cell = vector([&](int n) { return static_cast<int>(x(n) / h); });
    Fields<double> u;
    for (int f = 0; f < kFields; ++f) {
      u[f] = tensors.at("state")[((f * 9 + cell(2)) * 11 + cell(1)) * 12 + cell(0)];
    }
    return u;
  });
  const auto expect = [&](const char* name, const Sample& got, const Box& cells, int field) {
    const test::Buffer& expected = tensors.at(name);
    for (int64_t index = 0; index < expected.size(); ++field) {
      for_each_cell(cells, [&](int i, int j, int k) {
        ASSERT_NEAR(*got.grid.at(i, j, k, field), expected[index++], 1e-12)
            << name << " of field " << field << " at " << i << ", " << j << ", " << k;
      });
    }
  };
  state.project(kernels);
  expect("projected", state, patch, kGammaField);
  expect("rhs", state.rates(kernels), grown(patch, -1), 0);
  expect("constraints", state.constraints(kernels), patch, 0);
}

TILEWRIGHT_TEST_ON(test::kWidths, Equations);

// A weak plane wave h_ij(t ∓ x), met on the x axis at a moment when only its second derivative is
// not zero. There θ points along -z and φ along y.
TEST(Psi4, IsTheSecondDerivativeOfAnOutgoingWaveAndBlindToAnIncomingOne) {
  constexpr double kPlus = 3e-3, kCross = 2e-3;
  const Symmetric<double> h{0, 0, 0, kPlus, kCross, -kPlus};
  for (const int direction : {1, -1}) {
    Fields<Jet<double>> u{};
    for (int c = 0; c < 6; ++c) {
      u.gamma.x[c].laplacian = h.x[c];
      u.A.x[c].d(0) = direction * h.x[c] / 2;
    }
    const Weyl psi = psi4(kFlat, u, Geometry<double>(kFlat, u), {10, 0, 0});
    EXPECT_NEAR(psi.real, direction > 0 ? kPlus : 0, 1e-16);
    EXPECT_NEAR(psi.imaginary, direction > 0 ? -kCross : 0, 1e-16);
  }
}

}  // namespace
}  // namespace tilewright::bbh
