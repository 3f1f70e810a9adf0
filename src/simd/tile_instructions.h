// AMX, one wrapper per instruction. Tests put a software model in this file's place.
//
// These are assembly because g++ 12's intrinsics do not declare the memory that they read, so it
// deletes the stores that fill it, and because they cannot take a template argument as the tile.
#pragma once

#include "simd/tile_config.h"
#include "simd/types.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

// Also zeroes the tiles. The state belongs to the thread, and other libraries change it.
TILEWRIGHT_INLINE void configure_tiles(const TileConfig& config) {
  asm volatile("ldtilecfg %0" : : "m"(config) : "memory");
}

TILEWRIGHT_INLINE void release_tiles() { asm volatile("tilerelease"); }

template <int Tile>
TILEWRIGHT_INLINE void zero_tile() {
  asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
}

template <int Tile>
TILEWRIGHT_INLINE void load_tile(const void* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(Tile) : "memory");
}

// The same, with a hint not to keep the data in L1.
template <int Tile>
TILEWRIGHT_INLINE void stream_tile(const void* from, int64_t stride) {
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(Tile) : "memory");
}

template <int Tile>
TILEWRIGHT_INLINE void store_tile(void* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(Tile) : "memory");
}

// C[m][n] += sum over k, and j < 2, of A[m][2k + j] B[k][2n + j].
template <int C, int A, int B>
TILEWRIGHT_INLINE void dot_bf16_tiles() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(C), "i"(A), "i"(B));
}

// The same with four signed bytes of A and four unsigned bytes of B, in int32.
template <int C, int A, int B>
TILEWRIGHT_INLINE void dot_byte_tiles() {
  asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(C), "i"(A), "i"(B));
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
