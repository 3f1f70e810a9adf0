// A case: the binary, the grid and what to measure. docs/bbh.md describes the keys of its file.
#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bbh/equations/runge_kutta.h"
#include "bbh/initial_data/binary.h"

namespace tilewright::bbh {

struct Case {
  Binary binary;
  int levels, first_moving_level, last_level_without_subcycling;
  double half_width;  // of level 0
  int static_cells, moving_cells;
  double courant;
  Coefficients coefficients;
  std::vector<double> radii;  // largest first
  int extraction_level, sphere_N, l_max;
  double end_time;

  std::string text;                                     // of the file
  std::map<std::string, std::vector<double>> settings;  // its numbers, by key

  double spacing(int level) const { return std::ldexp(2 * half_width / static_cells, -level); }
  bool subcycles(int level) const { return level > last_level_without_subcycling; }
  double time_step(int level) const {
    return courant * spacing(subcycles(level) ? level : last_level_without_subcycling);
  }
  // The coarse steps that it takes to reach `time`. A step that only rounding asks for is left out.
  int64_t steps_until(double time) const { return std::ceil(time / time_step(0) - 1e-9); }
};

inline constexpr size_t kMaxCaseBytes = 1 << 20;

// Throws BadInput, with `source` and the key that is at fault.
Case parse_case(const std::string& text, const std::string& source);

// A key other than end_time that differs.
std::optional<std::string> first_difference(const Case& a, const Case& b);

// The file of a preset, whose name may be in any letter case.
std::optional<std::string> preset(std::string name);
inline constexpr const char* kPresetNames = "reduced, full, qc0 or gw150914";

std::string lower_case(std::string text);

}  // namespace tilewright::bbh
