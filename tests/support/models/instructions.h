// Software models of the instructions that no emulator offers, bit for bit. The headers in simd/
// beside this one put them in the place of the real wrappers.
#pragma once

#include <array>
#include <cstddef>

#include "simd/tile_config.h"

namespace tilewright::model {

// One lane of vcvtneps2bf16.
uint16_t round_to_bf16(float value);

// One lane of vdpbf16ps.
float dot_bf16_pairs(float sum, uint32_t a, uint32_t b);

// One element of tdpbf16ps: `words` pairs of a row of A, and of a column of B.
float dot_bf16_tile(float sum, const uint32_t* a, const uint32_t* b, int words);

// One lane of vpdpbusd.
uint32_t dot_bytes(uint32_t sum, uint32_t unsigned_bytes, uint32_t signed_bytes);

// vmadot with e8, m1 and vl = 32, on signed bytes: 16 int32 sums, and two operands of 32 bytes.
void add_byte_square(void* sums, const void* rows, const void* cols);

// A thread's AMX state. It aborts wherever the hardware would fault.
class TileUnit {
 public:
  static TileUnit& of_thread();

  void configure(const simd::TileConfig& config);
  void release();
  void zero(int tile);
  void load(int tile, const void* from, int64_t stride);
  void store(int tile, void* to, int64_t stride);
  void dot_bf16(int c, int a, int b);
  void dot_bytes(int c, int a, int b);  // tdpbsud

 private:
  using Row = std::array<uint32_t, simd::kTileRowBytes / 4>;
  using Tile = std::array<Row, simd::kTileRows>;

  Tile& configured(int tile);
  // Sets each C[m][n] to dot(C[m][n], row m of A, column n of B, their length).
  void multiply(int c, int a, int b,
                uint32_t (*dot)(uint32_t, const uint32_t*, const uint32_t*, int));

  simd::TileConfig config_{};
  std::array<Tile, simd::kTiles> tiles_{};
};

}  // namespace tilewright::model
