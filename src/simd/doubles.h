// Vectors of f64, at the level's width. They have half as many lanes as a Vec.
#pragma once

#include "simd/vec.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

inline constexpr int kDoubleLanes = kBytes / 8;

using Doubles = double __attribute__((vector_size(kBytes)));
using Quads = uint64_t __attribute__((vector_size(kBytes)));

TILEWRIGHT_INLINE Doubles splat_double(double x) { return x - Doubles{}; }

TILEWRIGHT_INLINE Doubles abs(Doubles v) { return as<Doubles>(as<Quads>(v) & ~0ULL >> 1); }

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
