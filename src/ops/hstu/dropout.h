// Which entries of p survive dropout. The choice is a hash of the seed and the entry's coordinates,
// so the backward pass repeats it, on any level and with any tiling.
#pragma once

#include "core/integer.h"

namespace tilewright::hstu {

// 64 bits for one query row of one head, by SplitMix64's mixing function.
TILEWRIGHT_INLINE constexpr uint64_t dropout_row_key(uint64_t seed, int sequence, int head,
                                                     int position) {
  const int coordinates[] = {sequence, head, position};
  for (const int coordinate : coordinates) {
    seed += 0x9E3779B97F4A7C15 * (static_cast<uint64_t>(coordinate) + 1);
    seed = (seed ^ seed >> 30) * 0xBF58476D1CE4E5B9;
    seed = (seed ^ seed >> 27) * 0x94D049BB133111EB;
    seed ^= seed >> 31;
  }
  return seed;
}

inline constexpr float kDropoutDraws = 0x1p24F;

// Uniform in [0, kDropoutDraws); an entry is dropped if this is below dropout_p * kDropoutDraws.
// MurmurHash3's finaliser, keyed twice so that no row is a shifted copy of another.
// `Keys` is uint32_t or a vector of them.
template <class Keys>
TILEWRIGHT_INLINE constexpr Keys dropout_draw(uint64_t row_key, Keys key) {
  key += static_cast<uint32_t>(row_key);
  key = (key ^ key >> 16) * 0x85EBCA6B;
  key ^= static_cast<uint32_t>(row_key >> 32);
  key = (key ^ key >> 13) * 0xC2B2AE35;
  return (key ^ key >> 16) >> 8;
}

}  // namespace tilewright::hstu
