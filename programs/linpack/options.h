// The command line.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "linpack/run.h"

namespace tilewright::linpack {

inline constexpr const char* kDefaultFile = "HPL.dat";

struct Options {
  std::optional<std::string> file;
  Gemm gemm = Gemm::native;
  bool mixed = false, dry_run = false, json = false, force = false, init = false;
  // These replace the file's lists.
  std::vector<std::int64_t> sizes;
  std::vector<int> blocks;
  std::vector<GridShape> grids;
  // Without a file.
  double seconds = 60;
  // For --init. No ranks or nodes means those that are running.
  double memory_share = 0.8;
  int ranks = 0, nodes = 0;
};

const char* name_of(Gemm gemm);

// Nothing after --help or --version, whose text is printed if `prints`. Throws BadInput.
std::optional<Options> parse_options(int argc, char** argv, bool prints);

}  // namespace tilewright::linpack
