// Flushing subnormal results to zero, for the life of an object, on the calling thread.
//
// The far tail of a sigmoid is subnormal, and Intel cores take over a hundred cycles for each
// operation that makes such a number. Unlike the rest of this folder, this is the same at all
// levels.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tilewright::simd {

#if defined(__x86_64__) || defined(__aarch64__)

inline constexpr bool kCanFlush = true;

class FlushToZero {
 public:
  FlushToZero() { set_modes(saved_ | kFlush); }
  ~FlushToZero() { set_modes(saved_); }
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr unsigned kFlush = _MM_FLUSH_ZERO_ON;
  static unsigned modes() { return _mm_getcsr(); }
  static void set_modes(unsigned bits) { _mm_setcsr(bits); }
#else
  static constexpr unsigned kFlush = 1U << 24;  // FPCR.FZ, which flushes inputs too
  static unsigned modes() {
    std::uint64_t bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void set_modes(std::uint64_t bits) { asm volatile("msr fpcr, %0" ::"r"(bits) : "memory"); }
#endif

  unsigned saved_ = modes();
};

#else

inline constexpr bool kCanFlush = false;

class FlushToZero {};

#endif

}  // namespace tilewright::simd
