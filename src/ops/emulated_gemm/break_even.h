// Whether automatic precision is expected to be faster than a native DGEMM. It is inline for the
// drop-in BLAS, which asks before it loads any kernel.
#pragma once

#include <algorithm>
#include <cstdint>

#include "tilewright/isa.h"

namespace tilewright::emulation {

// Splitting costs time per value of A and B, and joining per entry of C, so as a fraction of
// DGEMM's time they go as 1 / m + 1 / n and 1 / k. The weights are a prototype's, with 15 moduli on
// an AMX Xeon, where a cube broke even at a side of 450. All three grow with the moduli. Without
// AMX the products alone take longer.
constexpr bool beats_native(int64_t m, int64_t n, int64_t k, Isa isa, int moduli = 15) {
  if (isa != Isa::amx || std::min({m, n, k}) <= 0) return false;
  constexpr double kProducts = 0.36, kSplitting = 105, kJoining = 80;
  const auto per = [](int64_t size) { return 1 / static_cast<double>(size); };
  return (kProducts + kSplitting * (per(m) + per(n)) + kJoining * per(k)) * moduli < 15;
}

}  // namespace tilewright::emulation
