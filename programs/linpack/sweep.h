// The contents of an HPL.dat: lists of parameters, every combination of which is a run.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "linpack/run.h"

namespace tilewright::linpack {

inline constexpr int kStdout = 6, kStderr = 7;  // Fortran's units; any other device is a file

// The defaults are the usual choices.
struct Sweep {
  std::string output_name = "HPL.out";
  int device = kStdout;
  std::vector<std::int64_t> sizes = {};
  std::vector<int> blocks = {};
  bool column_major = false;
  std::vector<int> grid_rows = {}, grid_cols = {};  // in pairs
  double threshold = kUsualThreshold;
  std::vector<Order> leaf_orders = {Variant{}.leaf_order};
  std::vector<int> leaf_widths = {Variant{}.leaf_width};
  std::vector<int> divisions = {Variant{}.divisions};
  std::vector<Order> recursive_orders = {Variant{}.recursive_order};
  std::vector<Route> routes = {Variant{}.route};
  std::vector<int> depths = {Variant{}.depth};
  Swapping swapping = {};
  // These three are only echoed: there is one layout, aligned to cache lines.
  bool l1_transposed = true, u_transposed = true;
  int alignment = 8;

  std::vector<GridShape> grids() const;
  // The most ranks that a grid takes.
  std::int64_t ranks() const;
  // The run with this grid, N and NB that takes the most memory.
  Run deepest(GridShape grid, std::int64_t n, int block) const;
  // In HPL's order. There can be billions, so they are never all held.
  void for_each_run(GridShape grid, const std::function<void(const Run&)>& visit) const;
};

// As "WR11C2R4".
std::string code_of(const Run& run);

}  // namespace tilewright::linpack
