#include "bbh/cpu/tiles.h"

#include <algorithm>

#include "bbh/cpu/kernels.h"
#include "core/cpu.h"

namespace tilewright::bbh {
namespace {

// Each plane of a tile touches this many rows of fields per row: seven planes of input, the start
// of the step, the running total and the output. Its sides and the jets add three rows' worth.
constexpr int kStreams = 10, kSideRows = 3;

// Each row prefetches one of the rows beside its tile. With fewer, the rows that neighbouring tiles
// both read would also cost more than overflowing L2 does.
constexpr int kMinRows = 2 * kReach;

// Enough for the last tiles to end at about the same time.
constexpr int kTilesPerThread = 4;

// `box` in at most `parts` even parts along an axis, cut at multiples of `grain`.
Boxes cut(const Box& box, int axis, int parts, int grain = 1) {
  const int grains = ceil_div(box.size(axis), grain);
  parts = std::min(parts, grains);
  const auto edge = [&](int n) {
    return std::min(box.lo[axis] + grains * n / parts * grain, box.hi[axis]);
  };
  Boxes boxes;
  for (int n = 0; n < parts; ++n) boxes.push_back(box.with(axis, edge(n), edge(n + 1)));
  return boxes;
}

Box widened(const Block& block) {
  const Box &cells = block.cells, &stored = block.grid.box;
  const int first = round_down(cells.lo[0] - stored.lo[0], kLineCells);
  const int end = std::min(round_up(cells.hi[0] - stored.lo[0], kLineCells), stored.size(0));
  return cells.with(0, stored.lo[0] + first, stored.lo[0] + end);
}

}  // namespace

std::vector<Tile> tiles_of(std::span<const Block> blocks, int threads) {
  std::vector<Tile> columns;
  for (size_t n = 0; n < blocks.size(); ++n) {
    if (blocks[n].cells.empty()) continue;
    const Box slab = widened(blocks[n]);
    for (const Box& wall : cut(slab, 0, ceil_div(slab.size(0), kMaxTileWidth), kLineCells)) {
      const int64_t row_bytes = kFields * sizeof(double) * round_up(wall.size(0), kLineCells);
      const int rows =
          std::max<int>(this_cpu().l2_bytes / (kStreams * row_bytes) - kSideRows, kMinRows);
      for (const Box& column : cut(wall, 1, std::max(wall.size(1) / rows, 1))) {
        columns.push_back({n, column});
      }
    }
  }
  const int wanted = kTilesPerThread * threads;
  std::vector<Tile> tiles;
  for (const auto& [block, column] : columns) {
    for (const Box& cells : cut(column, 2, ceil_div<int>(wanted, columns.size()))) {
      tiles.push_back({block, cells});
    }
  }
  return tiles;
}

}  // namespace tilewright::bbh
