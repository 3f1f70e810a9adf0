// One level of refinement.
#pragma once

#include "bbh/mesh/state.h"

namespace tilewright::bbh {

struct Level {
  int number = 0;
  double h = 0, dt = 0;
  int64_t steps = 0;
  MovingBoxes boxes{};  // unused on a static level
  std::vector<Patch> patches;
  std::vector<Slab> slabs;
  State cur;
  State old;    // where the last step started, projected
  State older;  // where the one before it did; dead from the end of the children's steps

  double time() const { return static_cast<double>(steps) * dt; }

  void set_patches(std::vector<Patch> shape, int ranks) {
    patches = std::move(shape);
    slabs = split(patches, ranks);
  }

  // Sets `cur` to fields(x) at the centre of each cell.
  void fill(const auto& fields, const Workers& workers) {
    cur.reshape(slabs, workers);
    bbh::fill(cur, h, fields, workers);
  }

  int64_t cells() const {
    int64_t count = 0;
    for (const Patch& patch : patches) count += patch.cells.volume();
    return count;
  }
};

}  // namespace tilewright::bbh
