// The vector passes of an emulated product, in the order in which values meet them.
//
// Integer steps are exact, and the files are compiled without contraction where they round, so
// every level gives the same bits.
#pragma once

#include "matrix/blocks.h"
#include "ops/emulated_gemm/moduli.h"

namespace tilewright::emulation {

// Arrays with an entry per line have room for a multiple of kBlock.
struct Scales {
  const double *first, *second;       // the factors of a Power
  const double* truncates = nullptr;  // 1 or 0; null if no line does
};

// Scaled values of one operand: [lines, k] for A and [k, lines] for B, so that a row lies as a
// vector of the packed operand does. k is padded with zeros to a multiple of kBlock.
struct Patch {
  double* data;
  int64_t stride;
  int lines, depth;
  bool is_a;
};

struct LineStages {
  // The largest magnitude, infinite if there is a NaN, and the value of the lowest set bit.
  void (*extremes)(Lines lines, double* largest, double* finest);
  // The sums of v = ceil(|x| scale), at least 1 unless x is 0, and of v^2.
  void (*moments)(Lines lines, Scales scales, double* sums, double* squares);
  void (*gather)(Lines lines, Scales scales, Patch to);
};

inline constexpr int kMaxWords = 4;  // 32 moduli take integers of 121 bits

// The residue of an integer of a few 32-bit words is that of  start + sum(digit * weight).
struct Modulus {
  uint32_t weights[kMaxWords];  // a word's digits each have theirs in the same place
  uint32_t start;
  uint32_t negated;  // -p, as a weight
  float inverse;
};

struct Splitting {
  EmulationScheme scheme;
  int terms;
  int words;              // that hold the integers; not for `classic`
  const Modulus* moduli;  // for `crt`
  const double* steps;    // for `classic`: the value of a 1 in each digit
};

// Where a patch goes in the first plane, as a PanelA or a PanelB, and how far apart the planes are.
struct Planes {
  std::byte* data;
  int64_t stride;
  int64_t plane_bytes;
};

// The sums of one block of C, between slices of k, are one of:
//   residues, as words [kBlock / 4][kBlock] whose bytes are those of four consecutive rows;
//   doubles [kBlock][kBlock], one array per diagonal of digits.
struct PlaneStages {
  int digit_bits;  // 8 or 16, as the level's dot product takes them
  void (*split)(Patch from, const Splitting& how, Planes to);
  // These add a block of int32 products to its sums, or if not `accumulate`, start them.
  void (*reduce)(matrix::BlockC from, int rows, int cols, const Modulus& modulus, std::byte* sums,
                 bool accumulate);
  void (*add)(matrix::BlockC from, int rows, int cols, std::byte* sums, bool accumulate);
};

// A product of up to kBlock rows together with its reduce(), for a level where they overlap in
// time. B's bytes count as unsigned. The sums of consecutive blocks are `stride` apart.
struct ModularProduct {
  void (*multiply)(matrix::Shape shape, matrix::PanelA a, matrix::PanelB b, const Modulus& modulus,
                   std::byte* sums, int64_t stride, bool accumulate);
};

// A block's sums, `stride` apart, and the shifts that its rows and columns were scaled by.
struct BlockSums {
  const std::byte* data;
  int64_t stride;
  int rows, cols;
  const double *row_shifts, *col_shifts;
};

// The value of digits' sums T is  2^exponent factor sum(T_t ratio^t).
struct Series {
  int length;
  double ratio, factor, exponent;
};

// A block's entries of A B are written as [kBlock][kBlock].
struct JoinStages {
  void (*join_residues)(const BlockSums& from, const Basis& basis, double* to);
};

struct Fp64Stages {
  void (*join_digits)(const BlockSums& from, const Series& series, double* to);
  // A block's entries without emulation. Chains of `chain` products are added without loss.
  void (*multiply)(Lines a, Lines b, int chain, double* to);
  // c = alpha from + beta c, where beta = 0 does not read c.
  void (*store_row)(const double* from, int count, double alpha, double beta, double* c,
                    int64_t stride);
};

}  // namespace tilewright::emulation
