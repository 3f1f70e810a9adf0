#include "linpack/refine.h"

#include <cmath>
#include <numeric>

namespace tilewright::linpack {
namespace {

constexpr int kMaxIterations = 50;
// Every rank holds each direction whole, as two vectors, so it restarts after a few.
constexpr size_t kMaxDirections = (kRefinementVectors - 4) / 2;

double dot(const Vector& x, const Vector& y) {
  return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
}

void add_multiple(Vector& y, double factor, const Vector& x) {
  for (size_t i = 0; i < y.size(); ++i) y[i] += factor * x[i];
}

struct Direction {
  Vector z, w;  // w = A z
};

Direction next_direction(const Vector& r, const std::vector<Direction>& earlier,
                         const System& system, const Lu<float>& factors) {
  const std::vector<float> rough = factors.solve({r.begin(), r.end()});
  Direction next{{rough.begin(), rough.end()}, {}};
  next.w = system.times(next.z);
  for (const auto& [z, w] : earlier) {
    const double overlap = dot(next.w, w);
    add_multiple(next.w, -overlap, w);
    add_multiple(next.z, -overlap, z);
  }
  const double length = std::sqrt(dot(next.w, next.w));
  for (Vector* vector : {&next.z, &next.w}) {
    for (double& value : *vector) value /= length;
  }
  return next;
}

}  // namespace

Refinement refine(Vector& x, const System& system, const Lu<float>& factors, double threshold,
                  const Grid& grid) {
  Norms norms{.a_max = system.max_row_sum(), .b_max = max_norm(system.b())};
  const auto is_small = [&](const Vector& r) {
    norms.residual_max = max_norm(r);
    norms.x_max = max_norm(x);
    // Unlike CPUs may round differently, and all ranks must take the same turn.
    return grid.all.reduced(int{scaled_residual(norms, grid.n) < threshold}, MPI_MIN) == 1;
  };
  for (int iterations = 0;;) {
    Vector r = system.residual(x);
    if (is_small(r)) return {iterations, true};
    if (iterations == kMaxIterations) return {iterations, false};
    std::vector<Direction> directions;
    do {
      directions.push_back(next_direction(r, directions, system, factors));
      const auto& [z, w] = directions.back();
      const double step = dot(w, r);
      add_multiple(x, step, z);
      add_multiple(r, -step, w);
    } while (++iterations < kMaxIterations && directions.size() < kMaxDirections && !is_small(r));
  }
}

}  // namespace tilewright::linpack
