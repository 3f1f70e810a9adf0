#include "linpack/sweep.h"

#include <algorithm>

#include "common/program.h"

namespace tilewright::linpack {

std::vector<GridShape> Sweep::grids() const {
  std::vector<GridShape> shapes(grid_rows.size());
  for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = {grid_rows[i], grid_cols[i], column_major};
  return shapes;
}

std::int64_t Sweep::ranks() const { return std::ranges::max(grids(), {}, &GridShape::size).size(); }

Run Sweep::deepest(GridShape grid, std::int64_t n, int block) const {
  return {n, block, grid, {.depth = std::ranges::max(depths)}};
}

void Sweep::for_each_run(GridShape grid, const std::function<void(const Run&)>& visit) const {
  for (const std::int64_t n : sizes)
    for (const int block : blocks)
      for (const int depth : depths)
        for (const Route route : routes)
          for (const Order recursive : recursive_orders)
            for (const Order leaf : leaf_orders)
              for (const int width : leaf_widths)
                for (const int parts : divisions)
                  visit({n, block, grid, {depth, route, recursive, leaf, width, parts, swapping}});
}

std::string code_of(const Run& run) {
  const auto letter = [](Order order) { return "LCR"[static_cast<int>(order)]; };
  const Variant& variant = run.variant;
  return program::join('W', run.grid.column_major ? 'C' : 'R', variant.depth,
                       static_cast<int>(variant.route), letter(variant.recursive_order),
                       variant.divisions, letter(variant.leaf_order), variant.leaf_width);
}

}  // namespace tilewright::linpack
