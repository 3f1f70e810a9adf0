#include "linpack/system.h"

#include <cmath>

namespace tilewright::linpack {
namespace {

// What is generated at a time. With its columns' maps and x it fits L1, and its rows' sums hide
// each other's latency.
constexpr int64_t kPieceRows = 4, kPieceCols = 384;

struct Affine {
  uint64_t multiplier = 1, increment = 0;

  uint64_t operator()(uint64_t x) const { return multiplier * x + increment; }
  Affine after(Affine first) const {
    return {multiplier * first.multiplier, (*this)(first.increment)};
  }
};

constexpr uint64_t kSeed = 100;
constexpr Affine kStep{6364136223846793005, 1};

Affine skip(uint64_t steps) {
  Affine all;
  for (Affine power = kStep; steps > 0; steps /= 2, power = power.after(power)) {
    if (steps % 2 == 1) all = power.after(all);
  }
  return all;
}

}  // namespace

double max_norm(std::span<const double> x) {
  double most = 0;
  for (const double value : x) {
    if (std::isnan(value)) return value;
    most = std::max(most, std::abs(value));
  }
  return most;
}

double scaled_residual(const Norms& norms, int64_t n) {
  if (n == 0) return 0;
  return norms.residual_max / (0x1p-53 * (norms.a_max * norms.x_max + norms.b_max) * n);
}

System::System(const Grid& grid, const Compute& compute)
    : grid_(grid), compute_(compute), arithmetic_(compute), b_(grid.n) {
  const auto n = static_cast<uint64_t>(grid.n);
  for (int64_t i = 0; i < grid.local_rows(); ++i) {
    seeds_.push_back(skip(1 + grid.rows.global(i))(kSeed));
  }
  for (int64_t j = 0; j < grid.local_cols(); ++j) {
    const Affine map = skip(grid.cols.global(j) * n);
    multipliers_.push_back(map.multiplier);
    increments_.push_back(map.increment);
  }
  uint64_t x = skip(n * n)(kSeed);
  for (double& entry : b_) {
    x = kStep(x);
    entry = 0.5 - static_cast<double>(x) * 0x1p-64;
  }
}

Jumps System::jumps(Range cols) const {
  return {multipliers_.data() + cols.first, increments_.data() + cols.first, cols.size()};
}

template <class T>
void System::fill(Strided<T> local) const {
  if (local.cols == 0) return;  // a rank without columns has no memory
  const Arithmetic<T> arithmetic(compute_);
  arithmetic.share(local.rows, kFlopsPerMove * local.rows * local.cols, [&](Range rows) {
    for (int64_t i = rows.first; i < rows.end; ++i) {
      arithmetic.stages.generate(seeds_[i], jumps({0, local.cols}), &local(i, 0));
    }
  });
}

template void System::fill(Strided<double>) const;
template void System::fill(Strided<float>) const;

// Calls visit(i, j, piece) for all of A in these local rows. The piece starts at local (i, j).
void System::for_pieces(Range rows, const auto& visit) const {
  alignas(kCacheLine) double entries[kPieceRows * kPieceCols];
  const int64_t width = grid_.cols.before(grid_.n);
  for (int64_t j = 0; j < width; j += kPieceCols) {
    for (int64_t i = rows.first; i < rows.end; i += kPieceRows) {
      const Strided<double> piece{entries, std::min(kPieceRows, rows.end - i),
                                  std::min(kPieceCols, width - j), kPieceCols, 1};
      for (int64_t r = 0; r < piece.rows; ++r) {
        arithmetic_.stages.generate(seeds_[i + r], jumps({j, j + piece.cols}), &piece(r, 0));
      }
      visit(i, j, piece);
    }
  }
}

Vector System::times(const Vector& x) const {
  std::vector<double> own(grid_.cols.before(grid_.n)), sums(grid_.local_rows());
  for (int64_t j = 0; j < std::ssize(own); ++j) own[j] = x[grid_.cols.global(j)];
  arithmetic_.share(std::ssize(sums), kFlopsPerMove * sums.size() * own.size(), [&](Range rows) {
    for_pieces(rows, [&](int64_t i, int64_t j, Strided<const double> piece) {
      arithmetic_.stages.add_product(piece, &own[j], &sums[i]);
    });
  });
  return grid_.assemble<double>(grid_.rows, std::ssize(sums), [&](int64_t i) { return sums[i]; });
}

Vector System::residual(const Vector& x) const {
  Vector r = times(x);
  for (int64_t i = 0; i < grid_.n; ++i) r[i] = b_[i] - r[i];
  return r;
}

double System::max_row_sum() const {
  std::vector<double> sums(grid_.local_rows());
  const double flops = kFlopsPerMove * grid_.local_rows() * grid_.local_cols();
  arithmetic_.share(std::ssize(sums), flops, [&](Range rows) {
    for_pieces(rows, [&](int64_t i, int64_t, Strided<const double> piece) {
      for (int64_t r = 0; r < piece.rows; ++r)
        sums[i + r] += arithmetic_.stages.magnitude(&piece(r, 0), piece.cols);
    });
  });
  grid_.row.reduce(std::span(sums), MPI_SUM);
  return grid_.column.reduced(max_norm(sums), MPI_MAX);
}

double System::max_column_sum() const {
  std::vector<double> sums(grid_.cols.before(grid_.n));
  for_pieces({0, grid_.local_rows()}, [&](int64_t, int64_t j, Strided<const double> piece) {
    for (int64_t r = 0; r < piece.rows; ++r) {
      for (int64_t c = 0; c < piece.cols; ++c) sums[j + c] += std::abs(piece(r, c));
    }
  });
  grid_.column.reduce(std::span(sums), MPI_SUM);
  return grid_.row.reduced(max_norm(sums), MPI_MAX);
}

}  // namespace tilewright::linpack
