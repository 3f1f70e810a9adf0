// Stands in for src/simd/tile_instructions.h.
#pragma once

#include "simd/types.h"
#include "support/models/instructions.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

inline void configure_tiles(const TileConfig& config) {
  model::TileUnit::of_thread().configure(config);
}
inline void release_tiles() { model::TileUnit::of_thread().release(); }

template <int Tile>
void zero_tile() {
  model::TileUnit::of_thread().zero(Tile);
}

template <int Tile>
void load_tile(const void* from, int64_t stride) {
  model::TileUnit::of_thread().load(Tile, from, stride);
}

template <int Tile>
void stream_tile(const void* from, int64_t stride) {
  load_tile<Tile>(from, stride);
}

template <int Tile>
void store_tile(void* to, int64_t stride) {
  model::TileUnit::of_thread().store(Tile, to, stride);
}

template <int C, int A, int B>
void dot_bf16_tiles() {
  model::TileUnit::of_thread().dot_bf16(C, A, B);
}

template <int C, int A, int B>
void dot_byte_tiles() {
  model::TileUnit::of_thread().dot_bytes(C, A, B);
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
