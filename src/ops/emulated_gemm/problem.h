// A validated product. A *line* is a row of A or a column of B: k values that share one scale.
#pragma once

#include "matrix/strided.h"
#include "tilewright/emulated_gemm.h"

namespace tilewright::emulation {

inline constexpr double kUnitRoundoff = 0x1p-53;

// Limbs of 40 bits times residues of 8 leave 5 bits of a double for the sum over the moduli.
inline constexpr int kMaxModuli = 32;
inline constexpr int kMaxSplits = 16;  // four 32-bit words of digits

// C is finished, and handed to FP64, in squares of this side. It is the same on every level.
inline constexpr int kBlock = 64;

// 2^this lifts any sum of digits that is not 0 above 1, so that scaling it rounds once.
inline constexpr int kLiftBits = 400;

// The most products that FP64 sums before it starts to keep what it loses (fall_back.h).
inline constexpr int kMaxChain = 32;

using Lines = matrix::Strided<const double>;  // [lines, k]

TILEWRIGHT_INLINE constexpr bool runs_along_k(Lines lines) {
  return greater(lines.col_stride, -lines.col_stride) <=
         greater(lines.row_stride, -lines.row_stride);
}

struct Method {
  EmulationScheme scheme;
  int terms;
  bool prune;

  // That an entry of C keeps: one per modulus, or one for each i + j whose digits i and j meet.
  constexpr int sums() const {
    return scheme == EmulationScheme::classic && !prune ? 2 * terms - 1 : terms;
  }
  int products() const {
    if (scheme == EmulationScheme::crt) return terms;
    return sums() == terms ? terms * (terms + 1) / 2 : terms * terms;
  }
  // Of the digits.
  constexpr double base() const { return scheme == EmulationScheme::classic ? 254 : 256; }
};

struct Problem {
  Lines a, b;
  matrix::Strided<double> c;
  double alpha, beta;
  Triangle triangle;

  constexpr int64_t m() const { return c.rows; }
  constexpr int64_t n() const { return c.cols; }
  constexpr int64_t k() const { return a.cols; }

  // Whether any of the entries [row, row + rows) x [col, col + cols) is to be written.
  constexpr bool wants(int64_t row, int64_t col, int64_t rows = 1, int64_t cols = 1) const {
    if (triangle == Triangle::upper) return row < col + cols;
    return triangle == Triangle::both || col < row + rows;
  }
};

}  // namespace tilewright::emulation
