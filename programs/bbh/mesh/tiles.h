// Cutting a rank's slabs into the tiles that threads sweep along z.
#pragma once

#include "bbh/mesh/state.h"

namespace tilewright::bbh {

struct Tile {
  size_t piece;
  Box cells;
};

std::vector<Tile> tiles_of(const State& state, const Workers& workers);

}  // namespace tilewright::bbh
