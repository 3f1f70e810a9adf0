// What the tests of the black-hole program share.
#pragma once

#include "bbh/mesh/level.h"
#include "programs/bbh/cells.h"
#include "support/levels.h"

namespace tilewright::bbh {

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

}  // namespace tilewright::bbh
