// The one rounding of an integer that moduli have given. `Real` is a vector of doubles on a CPU,
// and a double in CUDA kernels.
#pragma once

#include "ops/emulated_gemm/moduli.h"

namespace tilewright::emulation {

inline constexpr double kRadix = int64_t{1} << kLimbBits;

// The integer with these limbs, each at most half the radix but for the first, rounded to nearest.
//
// Horner's rule is exact until a sum first loses something. All later limbs together are less than
// one unit of that loss, so they can only break a tie, and their sign is all that is needed of
// them.
template <class Real, int Limbs>
TILEWRIGHT_INLINE constexpr Real rounded(const Real (&z)[Limbs]) {
  if constexpr (Limbs == 1) {
    return z[0];
  } else if constexpr (Limbs == 2) {
    return z[0] * kRadix + z[1];
  } else {
    Real sum = z[0] * kRadix + z[1], lost = z[1] - (sum - z[0] * kRadix), later{};
    for (int t = 2; t < Limbs - 1; ++t) {
      const Real limb = lost == 0 ? z[t] : Real{}, next = sum * kRadix + limb;
      later = later * kRadix + (z[t] - limb);
      lost = lost * kRadix + (limb - (next - sum * kRadix));
      sum = next;
    }
    later = Limbs == 3 ? z[2] : later * kRadix + z[Limbs - 1];
    // A loss has 40 bits at most, so this is less than its unit and more than its last bit.
    const Real nudge = lost * (kRadix * 0x1p-45);
    const Real tail = lost == 0 || later == 0 ? later : later * lost > 0 ? nudge : -nudge;
    return sum * kRadix + (lost * kRadix + tail);
  }
}

}  // namespace tilewright::emulation
