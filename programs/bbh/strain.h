// `tilewright bbh strain`: from a run's table of r Ψ4 to one of r h, with the same rows and
// columns.
#pragma once

#include <filesystem>
#include <optional>

namespace tilewright::bbh {

struct StrainOptions {
  std::filesystem::path folder;
  std::optional<double> cutoff;  // the lowest angular frequency of the m = 2 modes
  bool force = false, json = false;
};

// Also prints the ringdown at each radius. For one rank.
void write_strain(const StrainOptions& options);

}  // namespace tilewright::bbh
