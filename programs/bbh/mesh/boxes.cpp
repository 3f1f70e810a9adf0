#include "bbh/mesh/boxes.h"

#include <algorithm>
#include <cmath>

namespace tilewright::bbh {

Box operator&(const Box& a, const Box& b) {
  Box box{};
  for (int axis = 0; axis < 3; ++axis) {
    box = box.with(axis, std::max(a.lo[axis], b.lo[axis]), std::min(a.hi[axis], b.hi[axis]));
  }
  return box;
}

Box operator|(const Box& a, const Box& b) {
  if (a.empty() || b.empty()) return a.empty() ? b : a;
  Box box{};
  for (int axis = 0; axis < 3; ++axis) {
    box = box.with(axis, std::min(a.lo[axis], b.lo[axis]), std::max(a.hi[axis], b.hi[axis]));
  }
  return box;
}

Boxes operator-(const Boxes& boxes, const Box& hole) {
  Boxes rest;
  for (Box box : boxes) {
    const Box cut = box & hole;
    if (cut.empty()) {
      rest.push_back(box);
      continue;
    }
    for (const int axis : {2, 1, 0}) {
      rest.push_back(box.with(axis, box.lo[axis], cut.lo[axis]));
      rest.push_back(box.with(axis, cut.hi[axis], box.hi[axis]));
      box = box.with(axis, cut.lo[axis], cut.hi[axis]);
    }
  }
  std::erase_if(rest, [](const Box& box) { return box.empty(); });
  return rest;
}

Box grown(Box box, int cells) {
  for (const int axis : {0, 1}) box.lo[axis] -= cells;
  for (int& end : box.hi) end += cells;
  return box;
}

Box coarsened(Box box) {
  for (int& first : box.lo) first >>= 1;
  for (int& end : box.hi) end = (end + 1) >> 1;
  return box;
}

Box refined(Box box) {
  for (int& first : box.lo) first *= 2;
  for (int& end : box.hi) end *= 2;
  return box;
}

Box centred_box(int width, int i, int j) {
  const int half = width / 2;
  return {{i - half, j - half, 0}, {i + half, j + half, half}};
}

MovingBoxes MovingBoxes::around(const std::array<Point, 2>& holes, int width, double h) {
  const auto box_at = [&](const Point& x) {
    return centred_box(width, std::lround(x(0) / h), std::lround(x(1) / h));
  };
  return {{box_at(holes[0]), box_at(holes[1])}, holes, holes};
}

bool MovingBoxes::follow(const std::array<Point, 2>& holes, double h) {
  const std::array<Point, 2> before = remembered;
  for (int b = 0; b < 2; ++b) {
    // The first hole that was near, so close to merger both boxes may follow the same one.
    const auto near = std::ranges::find_if(before, [&](const Point& x) {
      return std::ranges::all_of(std::array{0, 1, 2}, [&](int axis) {
        return std::abs(x(axis) - anchor[b](axis)) < 4 * h;
      });
    });
    if (near == before.end()) return false;
    const auto hole = near - before.begin();
    for (const int axis : {0, 1}) {
      const int shift = std::lround((holes[hole](axis) - anchor[b](axis)) / h) / 2 * 2;
      if (shift == 0) continue;
      box[b] = box[b].with(axis, box[b].lo[axis] + shift, box[b].hi[axis] + shift);
      anchor[b](axis) += shift * h;
      remembered[hole](axis) = holes[hole](axis);
    }
  }
  return true;
}

std::vector<Patch> MovingBoxes::patches() const {
  const auto patch = [](const Box& interior) { return Patch{interior, grown(interior, kBuffer)}; };
  auto [first, second] = box;
  const Box common = first & second, hull = first | second;
  if (common.size(0) < 0 || common.size(1) < 0) return {patch(first), patch(second)};
  if (4 * (first.volume() + second.volume() - common.volume()) > 3 * hull.volume()) {
    return {patch(hull)};
  }
  for (const int axis : {0, 1}) {
    if (common.size(axis) != 0) continue;
    // Boxes that just touch reach into each other.
    const bool in_order = first.lo[axis] < second.lo[axis];
    (in_order ? first : second).hi[axis] += kReach;
    (in_order ? second : first).lo[axis] -= kReach;
  }
  return {patch(first), patch(second)};
}

std::vector<Slab> split(const std::vector<Patch>& patches, int ranks) {
  int64_t total = 0, before = 0;
  for (const Patch& patch : patches) total += patch.cells.volume();
  std::vector<Slab> slabs;
  for (int p = 0; p < std::ssize(patches); ++p) {
    for (int k = 0; k < patches[p].cells.hi[2]; ++k) {
      const Box plane = patches[p].cells.with(2, k, k + 1);
      const int rank = (before + plane.volume() / 2) * ranks / total;
      before += plane.volume();
      if (k > 0 && slabs.back().rank == rank) {
        ++slabs.back().cells.hi[2];
      } else {
        slabs.push_back({p, rank, plane});
      }
    }
  }
  return slabs;
}

}  // namespace tilewright::bbh
