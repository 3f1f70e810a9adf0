// From a block's residues (moduli.h) to the entries of A B. Compiled per vector width.
//
// All is exact up to one last rounding, so it does not matter which steps the level fuses.
#include "core/dispatch.h"
#include "ops/emulated_gemm/cpu/stages.h"
#include "simd/exact_doubles.h"

namespace tilewright::emulation {
namespace {

using simd::Doubles;
using simd::nearest_integer;

constexpr double kRadix = 0x1p40;
static_assert(kRadix == int64_t{1} << kLimbBits);

// The next four rows. The moduli's streams are too many and too short for the hardware to follow.
constexpr int kFetchAhead = 4 * kBlock;

// The integer with these limbs, each at most half the radix but for the first, rounded to nearest.
//
// Horner's rule is exact until a sum first loses something. All later limbs together are less than
// one unit of that loss, so they can only break a tie, and their sign is all that is needed of
// them.
template <int Limbs>
TILEWRIGHT_INLINE Doubles rounded(const Doubles (&z)[Limbs]) {
  if constexpr (Limbs == 1) return z[0];
  Doubles sum = z[0] * kRadix, lost{}, later{};
#pragma GCC unroll 6
  for (int t = 1; t < Limbs - 1; ++t) {
    const auto exact = lost == 0;
    const Doubles limb = exact ? z[t] : Doubles{}, next = sum + limb;
    later = later * kRadix + (z[t] - limb);
    lost = (lost + (limb - (next - sum))) * kRadix;
    sum = next * kRadix;
  }
  later = later * kRadix + z[Limbs - 1];
  // Less than a unit of the loss, which has 40 bits at most, and more than its last bit.
  const Doubles nudge = simd::abs(lost) * 0x1p-45;
  const Doubles tail = later > 0 ? nudge : later < 0 ? -nudge : Doubles{};
  return sum + (lost == 0 ? later : lost + tail);
}

// `z` comes as the limbs of sum(W_p R_p).
template <int Limbs>
TILEWRIGHT_INLINE Doubles reconstruct(Doubles (&z)[Limbs], const Basis& basis, double inverse) {
  const Doubles q = nearest_integer(z[0] * inverse);
#pragma GCC unroll 6
  for (int t = Limbs - 1; t >= 0; --t) {
    z[t] -= q * basis.product[t];
    if (t == 0) break;
    const Doubles carry = nearest_integer(z[t] * (1 / kRadix));
    z[t] -= carry * kRadix;
    z[t - 1] += carry;
  }
  return rounded(z);
}

template <int Limbs>
void join(BlockSums from, const Basis& basis, double* to) {
  const double inverse = 1 / basis.product[0];
  for (int row = 0; row < from.rows; ++row) {
    const double row_exponent = -basis.padding - from.row_shifts[row];
    for (int col = 0; col < from.cols; col += simd::kLanes) {
      Doubles z[2][Limbs] = {};
      const std::byte* sums = from.data + row / 4 * 4 * kBlock + 4 * col;
      for (int p = 0; p < basis.count; ++p, sums += from.stride) {
        __builtin_prefetch(sums + kFetchAhead);
        const auto residues = simd::load<simd::Words>(sums) >> row % 4 * 8;
#pragma GCC unroll 2
        for (int odd = 0; odd < 2; ++odd) {
          const Doubles r = simd::to_doubles<8>(residues, odd);
#pragma GCC unroll 6
          for (int t = 0; t < Limbs; ++t) z[odd][t] += r * basis.weights[p][t];
        }
      }
      const Doubles even = reconstruct(z[0], basis, inverse),
                    odd = reconstruct(z[1], basis, inverse);
      const auto store = [&](int at, Doubles value) {
        const Doubles exponent = row_exponent - simd::load<Doubles>(from.col_shifts + at);
        simd::store(to + row * kBlock + at, simd::times_two_to(value, exponent));
      };
      store(col, simd::interleave<0>(even, odd));
      store(col + simd::kDoubleLanes, simd::interleave<1>(even, odd));
    }
  }
}

void join_residues(const BlockSums& from, const Basis& basis, double* to) {
  constexpr void (*kByLimbs[kMaxLimbs])(BlockSums, const Basis&, double*) = {
      join<1>, join<2>, join<3>, join<4>, join<5>, join<6>};
  kByLimbs[basis.limbs - 1](from, basis, to);
}

constexpr JoinStages kStages{join_residues};

}  // namespace
}  // namespace tilewright::emulation

TILEWRIGHT_EXPORT_TABLE(tilewright::emulation::kStages)
