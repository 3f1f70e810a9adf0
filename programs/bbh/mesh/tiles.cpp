#include "bbh/mesh/tiles.h"

#include <algorithm>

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

}  // namespace

std::vector<Tile> tiles_of(const State& state, const Workers& workers) {
  std::vector<Tile> columns;
  for (size_t n = 0; n < state.size(); ++n) {
    if (!state[n].is_mine()) continue;
    const Box& slab = state[n].cells;
    for (const Box& wall : cut(slab, 0, ceil_div(slab.size(0), kMaxTileWidth), kLineCells)) {
      const int64_t row_bytes = kFields * sizeof(double) * round_up(wall.size(0), kLineCells);
      const int rows =
          std::max<int>(this_cpu().l2_bytes / (kStreams * row_bytes) - kSideRows, kMinRows);
      for (const Box& column : cut(wall, 1, std::max(wall.size(1) / rows, 1))) {
        columns.push_back({n, column});
      }
    }
  }
  const int wanted = kTilesPerThread * max_threads(workers.context);
  std::vector<Tile> tiles;
  for (const auto& [piece, column] : columns) {
    for (const Box& cells : cut(column, 2, ceil_div<int>(wanted, columns.size()))) {
      tiles.push_back({piece, cells});
    }
  }
  return tiles;
}

Box trimmed(const Box& tile, const Box& cells) {
  const Box common = tile & cells;
  if (common.empty()) return common;
  const int end = tile.lo[0] + round_up(common.hi[0] - tile.lo[0], kLineCells);
  return common.with(0, tile.lo[0], std::min(end, tile.hi[0]));
}

}  // namespace tilewright::bbh
