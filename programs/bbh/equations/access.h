// How the point-wise code reaches memory: the one thing in it that differs between a CPU and a GPU.
//
// A file of CUDA kernels includes gpu/kernel.cuh first, which makes that code device code.
#pragma once

#include "core/integer.h"
#include "simd/taps.h"

#define TILEWRIGHT_PRAGMA(text) _Pragma(#text)
#if defined(__CUDACC__)
#define TILEWRIGHT_UNROLL(count) TILEWRIGHT_PRAGMA(unroll count)
#else
#define TILEWRIGHT_UNROLL(count) TILEWRIGHT_PRAGMA(GCC unroll count)
#endif

namespace tilewright::bbh {

#if defined(TILEWRIGHT_DEVICE)

#define TILEWRIGHT_POINTWISE TILEWRIGHT_DEVICE
#define TILEWRIGHT_TABLE __device__ constexpr

template <class Real>
TILEWRIGHT_DEVICE Real load(const double* from, gpu::Site site = {}) {
  return gpu::load(from, site);
}

TILEWRIGHT_DEVICE void store(double* to, double x, gpu::Site site = {}) { gpu::store(to, x, site); }

TILEWRIGHT_DEVICE void store_afresh(double* to, double x, gpu::Site site = {}) {
  gpu::store(to, x, site);
}

template <class T>
TILEWRIGHT_DEVICE T* anchored(T* pointer) {
  return pointer;
}

#else

// g++ inlines these by gnu::flatten. clang's goes one call deep, and would leave copies for the
// linker to share between levels of one width.
#if defined(__clang__)
#define TILEWRIGHT_POINTWISE TILEWRIGHT_INLINE
#else
#define TILEWRIGHT_POINTWISE inline
#endif
#define TILEWRIGHT_TABLE inline constexpr

template <class Real>
TILEWRIGHT_INLINE Real load(const double* from) {
  Real x;
  __builtin_memcpy(&x, from, sizeof x);
  return x;
}

template <class Real>
TILEWRIGHT_INLINE void store(double* to, Real x) {
  __builtin_memcpy(to, &x, sizeof x);
}

// For a line that has not been read, and would leave the cache before it is.
template <class Real>
void store_afresh(double* to, Real x) {
  if constexpr (simd::kFillsLine<Real>) {
    simd::store_line(to, x);
  } else {
    store(to, x);
  }
}

using simd::anchored;

#endif

}  // namespace tilewright::bbh
