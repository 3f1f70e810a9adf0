#pragma once

#include "bbh/mesh/grid.h"

namespace tilewright::bbh {

void for_each_cell(const Box& box, const auto& visit) {
  for (int k = box.lo[2]; k < box.hi[2]; ++k) {
    for (int j = box.lo[1]; j < box.hi[1]; ++j) {
      for (int i = box.lo[0]; i < box.hi[0]; ++i) visit(i, j, k);
    }
  }
}

}  // namespace tilewright::bbh
