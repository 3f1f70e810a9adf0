// How this level multiplies int8 in vector registers, as a step of matrix/register_tiles.h. It
// decides A's type and B's encoding, so stages that write those operands need it too.
#pragma once

#if defined(__aarch64__)
#include "matrix/neon_steps.h"
#elif defined(__riscv_v_fixed_vlen)
#include "matrix/rvv_steps.h"
#elif defined(__x86_64__)
#include "matrix/unsigned_weights.h"
#include "matrix/widening_dot.h"
#else
#include "matrix/widening_dot.h"
#endif

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

#if defined(__aarch64__)
using Int8Step = std::conditional_t<simd::kLevel == Isa::portable, LongProducts, SignedDot>;
#elif defined(__riscv_v_fixed_vlen)
using Int8Step = ByteByByte;
#elif defined(__x86_64__)
using Int8Step =
    std::conditional_t<simd::kLevel == Isa::avx2_vnni || simd::kLevel == Isa::avx512_vnni,
                       UnsignedWeights, WideningDot>;
#else
using Int8Step = WideningDot;
#endif

// A vector of packed words, as `Step` stores it.
template <class Step>
TILEWRIGHT_INLINE simd::Words encoded(simd::Words b) {
  if constexpr (requires { Step::encode; }) return Step::encode(b);
  return b;
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
