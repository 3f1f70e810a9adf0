// The tile model: among the tiles that fit a machine, take the one with the most flops per byte.
// That is also the one that needs the lowest cache hit rate to reach the machine's peak.
//
// A pass pins `pinned` rows of one side and streams tiles of `streamed` rows of the other: queries
// and keys in the forward pass, keys and queries in the backward pass.
#pragma once

#include <limits>
#include <vector>

#include "core/cpu.h"

namespace tilewright::hstu {

// Sides are powers of two from this up: whole cache lines, and whole panels on every level.
inline constexpr int kMinTileSide = 64;

// Capacities are half of each memory level, which leaves the other half for the next tile.
struct Machine {
  int64_t tile_bytes;     // for a tile's operands and scores
  int64_t operand_bytes;  // for each operand of a block's products
  int64_t sum_bytes;      // for a block's f32 scores
  int min_queries;        // that a forward task is cut down to, to keep many workers busy
  // The model as published for Ascend counts K and V as one stream when it rates a tile.
  bool rates_one_stream = false;
  // For the pinned side's f32 sums, where they have a memory of their own.
  int64_t pinned_sum_bytes = std::numeric_limits<int64_t>::max();

  static Machine of(const Cpu& cpu);
  static Machine ascend_910b();
};

// What one pass holds, in bytes, and does, in flops.
struct Footprint {
  int per_pinned_row;
  int per_streamed_row;
  int per_score;
  int flops_per_score;
  int sums_per_pinned_row;

  static Footprint forward(int qk_dim, int v_dim, int element_bytes);
  static Footprint backward(int qk_dim, int v_dim, int element_bytes);
};

struct Tile {
  int pinned;
  int streamed;
  int64_t bytes;
  double intensity;  // flops per byte
};

// The tiles that fit, best first. If none does, the smallest.
std::vector<Tile> rank_tiles(const Machine& machine, const Footprint& footprint);

// The part of a tile whose scores exist at one time.
struct BlockShape {
  int rows;  // queries
  int cols;  // keys
};

inline constexpr int kMaxBlockCols = 512;

BlockShape choose_block(const Machine& machine, int head_dim, int element_bytes);

}  // namespace tilewright::hstu
