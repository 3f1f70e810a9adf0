// `tilewright bbh run`: from a case, or from its checkpoint, to the four tables.
#pragma once

#include <filesystem>

#include "bbh/case.h"
#include "common/communicator.h"
#include "tilewright/context.h"

namespace tilewright::bbh {

struct RunOptions {
  std::filesystem::path folder;
  double end_time = 0;
  // In units of t. There is also a checkpoint at the end, unless this is 0, and one on a signal.
  double checkpoint_every = 25;
  bool resume = false, force = false, dry_run = false;
  std::string device = "cpu";
};

// Returns the exit status: 0, or 128 plus the signal that stopped it. Collective.
int run(const Case& setup, const RunOptions& options, const program::Communicator& ranks,
        const Context& context);

}  // namespace tilewright::bbh
