// Cutting boxes into tiles that a core sweeps with its window in L2.
#pragma once

#include <span>

#include "bbh/backend.h"
#include "bbh/mesh/boxes.h"

namespace tilewright::bbh {

struct Tile {
  size_t block;
  Box cells;
};

// Along x, they are widened to the cache lines of the blocks' grids.
std::vector<Tile> tiles_of(std::span<const Block> blocks, int threads);

}  // namespace tilewright::bbh
