// The levels that this build has, and which of them may stand in for which. cmake/Levels.cmake has
// their compiler flags.
#pragma once

#include <array>

#include "core/integer.h"
#include "tilewright/isa.h"

namespace tilewright {

#if defined(__x86_64__)
inline constexpr std::array kAllIsas{Isa::portable, Isa::avx2,        Isa::avx2_vnni,
                                     Isa::avx512,   Isa::avx512_vnni, Isa::avx512_bf16,
                                     Isa::amx};
#elif defined(__aarch64__) && defined(__linux__)
inline constexpr std::array kAllIsas{Isa::portable, Isa::neon_dot, Isa::neon_i8mm, Isa::sve256};
#elif defined(TILEWRIGHT_RVV)
inline constexpr std::array kAllIsas{Isa::portable, Isa::rvv128, Isa::rvv256, Isa::ime};
#else
inline constexpr std::array kAllIsas{Isa::portable};
#endif

TILEWRIGHT_INLINE constexpr uint32_t bit_of(Isa isa) { return 1U << static_cast<int>(isa); }

inline constexpr uint32_t kBuiltLevels = [] {
  uint32_t bits = 0;
  for (const Isa isa : kAllIsas) bits |= bit_of(isa);
  return bits;
}();

TILEWRIGHT_INLINE constexpr bool is_built(Isa isa) { return (kBuiltLevels & bit_of(isa)) != 0; }

// Whether every CPU at level `isa` can run the code of `level`. AVX-VNNI has an encoding of its
// own, and RVV's code is for one vector length.
TILEWRIGHT_INLINE constexpr bool includes(Isa isa, Isa level) {
  const bool dead_end = level == Isa::avx2_vnni || level == Isa::rvv128;
  return is_built(level) && (dead_end ? isa == level : isa >= level);
}

}  // namespace tilewright
