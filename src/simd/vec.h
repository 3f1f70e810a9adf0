// The SIMD layer: vector types, and this level's version of each primitive in simd/generic.h.
#pragma once

#if defined(__AVX512F__) && TILEWRIGHT_VECTOR_BYTES == 64
#include "simd/avx512.h"
#define TILEWRIGHT_PRIMITIVES x86_512
#elif defined(__AVX2__) && TILEWRIGHT_VECTOR_BYTES == 32
#include "simd/avx2.h"
#define TILEWRIGHT_PRIMITIVES x86_256
#elif defined(__ARM_FEATURE_SVE_BITS) && TILEWRIGHT_VECTOR_BYTES == 32
#include "simd/sve.h"
#define TILEWRIGHT_PRIMITIVES sve
#elif defined(__aarch64__)
#include "simd/neon.h"
#define TILEWRIGHT_PRIMITIVES neon
#elif defined(__riscv_v_fixed_vlen)
#include "simd/rvv.h"
#define TILEWRIGHT_PRIMITIVES rvv
#else
#include "simd/generic.h"
#define TILEWRIGHT_PRIMITIVES generic
#endif

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {
using namespace TILEWRIGHT_PRIMITIVES;
}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
