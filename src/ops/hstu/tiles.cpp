#include "ops/hstu/tiles.h"

#include <algorithm>
#include <tuple>

namespace tilewright::hstu {
namespace {

constexpr int kMaxTileSide = 1024;  // beyond it, intensity is set by the head size alone
constexpr int kMinBlockRows = 32;   // two AMX tiles
constexpr int64_t kKiB = 1024;

}  // namespace

// Products read their operands from L2 at full speed, so only the scores must stay in L1.
Machine Machine::of(const Cpu& cpu) {
  return {cpu.l2_bytes / 2, cpu.l2_bytes / 8, cpu.l1_bytes / 2, kMinBlockRows};
}

// L1, L0A or L0B, and L0C. The pinned sums take the half of L0C that a block's scores leave.
Machine Machine::ascend_910b() { return {256 * kKiB, 32 * kKiB, 64 * kKiB, 128, true, 64 * kKiB}; }

// Q against K and V.
Footprint Footprint::forward(int qk_dim, int v_dim, int element_bytes) {
  return {element_bytes * qk_dim, element_bytes * (qk_dim + v_dim), element_bytes,
          2 * (qk_dim + v_dim), 4 * v_dim};
}

// K, V and, in a second layout, K again, against Q and dout.
Footprint Footprint::backward(int qk_dim, int v_dim, int element_bytes) {
  return {element_bytes * (qk_dim + v_dim), element_bytes * 2 * (qk_dim + v_dim), element_bytes,
          2 * (3 * qk_dim + 2 * v_dim), 4 * (qk_dim + v_dim)};
}

std::vector<Tile> rank_tiles(const Machine& machine, const Footprint& footprint) {
  std::vector<Tile> tiles;
  for (int pinned = kMinTileSide; pinned <= kMaxTileSide; pinned *= 2) {
    for (int streamed = kMinTileSide; streamed <= kMaxTileSide; streamed *= 2) {
      const int64_t scores = int64_t{pinned} * streamed;
      const int64_t stream = int64_t{streamed} * footprint.per_streamed_row;
      const int64_t bytes =
          int64_t{pinned} * footprint.per_pinned_row + stream + scores * footprint.per_score;
      const bool fits = bytes <= machine.tile_bytes &&
                        int64_t{pinned} * footprint.sums_per_pinned_row <= machine.pinned_sum_bytes;
      if (!fits && !tiles.empty()) continue;
      const int64_t moved = machine.rates_one_stream ? bytes - stream / 2 : bytes;
      const auto flops = static_cast<double>(scores * footprint.flops_per_score);
      tiles.push_back({pinned, streamed, bytes, flops / static_cast<double>(moved)});
    }
  }
  // Of two equal tiles, the one that pins more passes over the streamed side fewer times.
  std::ranges::sort(tiles, std::greater(),
                    [](const Tile& tile) { return std::tuple(tile.intensity, tile.pinned); });
  return tiles;
}

BlockShape choose_block(const Machine& machine, int head_dim, int element_bytes) {
  const auto fits = [&](int64_t rows, int64_t cols) {
    const int64_t operand = std::max({rows * head_dim, cols * head_dim, rows * cols});
    return operand * element_bytes <= machine.operand_bytes && 4 * rows * cols <= machine.sum_bytes;
  };
  // Double the sides in turn, so that the block stays near square.
  BlockShape block{kMinBlockRows, kMinTileSide};
  while (block.cols < kMaxBlockCols) {
    const BlockShape next = block.rows < block.cols ? BlockShape{2 * block.rows, block.cols}
                                                    : BlockShape{block.rows, 2 * block.cols};
    if (!fits(next.rows, next.cols)) break;
    block = next;
  }
  return block;
}

}  // namespace tilewright::hstu
