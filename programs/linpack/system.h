// HPL's system [A | b], bit for bit, and its residual check.
//
//   X(0) = 100,   X(t + 1) = 6364136223846793005 X(t) + 1  (mod 2^64),
//   entry (i, j) = 1/2 - 2^-64 X(1 + i + j n).
//
// Skipping j n steps is itself an affine map, so an entry is one multiply-add of its row's seed
// and its column's map. That is faster than reading it from memory, and so A is never stored twice.
#pragma once

#include <vector>

#include "linpack/arithmetic.h"
#include "linpack/grid.h"

namespace tilewright::linpack {

using Vector = std::vector<double>;  // of length n, and the same on every rank

// The greatest magnitude; NaN if there is one.
double max_norm(std::span<const double> x);

// ||A x - b|| / (eps (||A|| ||x|| + ||b||) n) in the maximum norm, with eps = 2^-53.
double scaled_residual(const Norms& norms, int64_t n);

class System {
 public:
  System(const Grid& grid, const Compute& compute);

  // This rank's part of [A | b], rounded to T.
  template <class T>
  void fill(Strided<T> local) const;

  const Vector& b() const { return b_; }

  // These are collective.
  Vector times(const Vector& x) const;
  Vector residual(const Vector& x) const;  // b - A x
  double max_row_sum() const;
  double max_column_sum() const;

 private:
  Jumps jumps(Range cols) const;
  void for_pieces(Range rows, const auto& visit) const;

  const Grid& grid_;
  Compute compute_;
  Arithmetic<double> arithmetic_;
  std::vector<uint64_t> seeds_;                     // of the local rows
  std::vector<uint64_t> multipliers_, increments_;  // of the local columns
  Vector b_;
};

}  // namespace tilewright::linpack
