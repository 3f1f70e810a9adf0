// What the tests of the black-hole program share.
#pragma once

#include <array>

#include "bbh/mesh/level.h"
#include "support/levels.h"

namespace tilewright::bbh {

inline constexpr std::array kWidths{Isa::portable, Isa::avx2, Isa::avx512};

class OnWidth : public test::OnLevel {
 protected:
  Workers workers{program::Communicator::world(), context()};

  // One patch, with `fields` at the centre of each cell and its ghosts filled.
  Level level_of(const Patch& patch, double h, const auto& fields) const {
    Level level;
    level.h = h;
    level.set_patches({patch}, 1);
    level.fill(fields, workers);
    fill_ghosts(level.cur, workers);
    return level;
  }
};

void for_each_cell(const Box& box, const auto& visit) {
  for (int k = box.lo[2]; k < box.hi[2]; ++k) {
    for (int j = box.lo[1]; j < box.hi[1]; ++j) {
      for (int i = box.lo[0]; i < box.hi[0]; ++i) visit(i, j, k);
    }
  }
}

}  // namespace tilewright::bbh
