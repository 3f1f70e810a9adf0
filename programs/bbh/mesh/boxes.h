// The geometry of the hierarchy: sets of boxes, the patches of a level, and their division among
// ranks. Everything here is a pure function, which every rank evaluates alike.
#pragma once

#include <array>
#include <vector>

#include "bbh/equations/tensor.h"
#include "bbh/mesh/grid.h"

namespace tilewright::bbh {

using Boxes = std::vector<Box>;

Box operator&(const Box& a, const Box& b);
// The bounding box. An empty box adds nothing.
Box operator|(const Box& a, const Box& b);
// The cells of `boxes` that are not in `hole`, as boxes that are long in x.
Boxes operator-(const Boxes& boxes, const Box& hole);

// By `cells` on every side but the mirror plane; inwards if negative.
Box grown(Box box, int cells);
// The cells of the parent level that overlap the box, even by half.
Box coarsened(Box box);
Box refined(Box box);

inline Point centre_of(int i, int j, int k, double h) {
  return {(i + 0.5) * h, (j + 0.5) * h, (k + 0.5) * h};
}

// Cells around a patch's interior. They evolve too, and the parent refreshes them after each step.
inline constexpr int kBuffer = 6;

struct Patch {
  Box interior, cells;
};

// `width` cells across and half as high, on the mirror plane.
Box centred_box(int width, int i = 0, int j = 0);

// The boxes of one level that follow the two holes. Checkpoints hold it as bytes.
struct MovingBoxes {
  std::array<Box, 2> box;
  std::array<Point, 2> anchor;      // of each box
  std::array<Point, 2> remembered;  // of each hole: where it was when a box last moved for it

  static MovingBoxes around(const std::array<Point, 2>& holes, int width, double h);

  // Moves a box by two cells once its hole is 1.5 cells from the anchor. Returns false if a box has
  // lost its hole.
  bool follow(const std::array<Point, 2>& holes, double h);

  // The bounding box if they nearly fill it, and else one patch each.
  std::vector<Patch> patches() const;
};

// Whole planes of a patch, and the rank that owns them.
struct Slab {
  int patch, rank;
  Box cells;
};

// Lines up the planes of all patches, and cuts them into runs with equal numbers of cells.
std::vector<Slab> split(const std::vector<Patch>& patches, int ranks);

}  // namespace tilewright::bbh
