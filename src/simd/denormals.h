// Flushing subnormal results to zero, for the life of an object, on the calling thread.
//
// The far tail of a sigmoid is subnormal, and Intel cores take over a hundred cycles for each
// operation that makes such a number. Unlike the rest of this folder, this is the same at all
// levels.
#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tilewright::simd {

#if defined(__x86_64__)

class FlushToZero {
 public:
  FlushToZero() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON); }
  ~FlushToZero() { _mm_setcsr(saved_); }
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;

 private:
  unsigned saved_ = _mm_getcsr();
};

#else

class FlushToZero {};

#endif

}  // namespace tilewright::simd
