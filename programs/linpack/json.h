// The output of --json, which docs/linpack.md describes.
#pragma once

#include "linpack/job.h"

namespace tilewright::linpack {

std::string results_as_json(const Job& job, const std::vector<Outcome>& outcomes);

// For --dry-run.
std::string runs_as_json(const Job& job);

}  // namespace tilewright::linpack
