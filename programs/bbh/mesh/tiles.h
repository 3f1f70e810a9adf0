// Cutting a rank's slabs into the tiles that threads sweep along z.
#pragma once

#include "bbh/mesh/state.h"

namespace tilewright::bbh {

struct Tile {
  size_t piece;
  Box cells;
};

std::vector<Tile> tiles_of(const State& state, const Workers& workers);

// A smaller tile that still has all of this one's share of `cells`. It may be empty.
Box trimmed(const Box& tile, const Box& cells);

}  // namespace tilewright::bbh
