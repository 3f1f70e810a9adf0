// From a block's residues (moduli.h) to the entries of A B. Compiled per vector width.
//
// All is exact up to one last rounding, so it does not matter which steps the level fuses.
#include "core/dispatch.h"
#include "ops/emulated_gemm/cpu/stages.h"
#include "ops/emulated_gemm/limbs.h"
#include "simd/exact_doubles.h"

namespace tilewright::emulation {
namespace {

using simd::Doubles;
using simd::nearest_integer;

// The next four rows. The moduli's streams are too many and too short for the hardware to follow.
constexpr int kFetchAhead = 4 * kBlock;

// Two rows' even and odd columns go together. That is enough sums to keep both pipes busy, and
// enough separate chains to hide the latency of the steps after them.
constexpr int kRows = 2, kVectors = 2 * kRows;

// The limbs of sum(W_p R_p), for the rows from byte `byte` of each word on.
template <int Limbs>
TILEWRIGHT_INLINE void weigh(const std::byte* sums, int64_t stride, int byte, const Basis& basis,
                             Doubles (&z)[kVectors][Limbs]) {
  int p = 0;
  do {
    __builtin_prefetch(sums + kFetchAhead);
    const auto residues = simd::load<simd::Words>(sums) >> 8 * byte;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const Doubles r = simd::to_doubles<8>(residues >> v / 2 * 8, v % 2);
#pragma GCC unroll 7
      for (int t = 0; t < Limbs; ++t) z[v][t] += r * basis.weights[p][t];
    }
    sums += stride;
  } while (++p < basis.count);
}

// Takes q P off, and carries.
template <int Limbs>
TILEWRIGHT_INLINE void reduce(const Basis& basis, double inverse, Doubles (&z)[kVectors][Limbs]) {
#pragma GCC unroll 4
  for (auto& limbs : z) {
    const Doubles q = nearest_integer(limbs[0] * inverse);
#pragma GCC unroll 7
    for (int t = 0; t < Limbs; ++t) limbs[t] -= q * basis.product[t];
  }
#pragma GCC unroll 7
  for (int t = Limbs - 1; t > 0; --t) {
#pragma GCC unroll 4
    for (auto& limbs : z) {
      const Doubles carry = nearest_integer(limbs[t] * (1 / kRadix));
      limbs[t] -= carry * kRadix;
      limbs[t - 1] += carry;
    }
  }
}

template <int Limbs>
void join(BlockSums from, const Basis& basis, double* to) {
  const double inverse = 1 / basis.product[0], exponent = -basis.padding;
  for (int row = 0; row < from.rows; row += kRows) {
    for (int col = 0; col < from.cols; col += simd::kLanes) {
      Doubles z[kVectors][Limbs] = {};
      weigh(from.data + row / 4 * 4 * kBlock + 4 * col, from.stride, row % 4, basis, z);
      reduce(basis, inverse, z);
#pragma GCC unroll 2
      for (int r = 0; r < kRows; ++r) {
        const Doubles even = rounded(z[2 * r]), odd = rounded(z[2 * r + 1]);
        const auto store = [&](int at, Doubles value) {
          const Doubles e =
              exponent - from.row_shifts[row + r] - simd::load<Doubles>(from.col_shifts + at);
          simd::store(to + (row + r) * kBlock + at, simd::times_two_to(value, e));
        };
        store(col, simd::interleave<0>(even, odd));
        store(col + simd::kDoubleLanes, simd::interleave<1>(even, odd));
      }
    }
  }
}

void join_residues(const BlockSums& from, const Basis& basis, double* to) {
  constexpr void (*kByLimbs[kMaxLimbs])(BlockSums, const Basis&, double*) = {
      join<1>, join<2>, join<3>, join<4>, join<5>, join<6>, join<7>};
  kByLimbs[basis.limbs - 1](from, basis, to);
}

constexpr JoinStages kStages{join_residues};

}  // namespace
}  // namespace tilewright::emulation

TILEWRIGHT_EXPORT_TABLE(tilewright::emulation::kStages)
