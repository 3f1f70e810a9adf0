// One run: generate the system, time its solution, and check that.
#pragma once

#include "linpack/lu.h"
#include "linpack/system.h"

namespace tilewright::linpack {

// The bytes that a rank of the run takes. The first takes about the most. --mixed uses half as much
// unless it falls back to FP64, for which there must be room.
double footprint(const Run& run, int rank = 0);

struct Result {
  Outcome outcome;
  Vector x;
};

// Collective over exactly the run's ranks. It is skipped if one of them cannot allocate its part.
Result perform(const Run& run, const Method& method, const Compute& compute,
               const Communicator& ranks, const Progress& progress = {});

}  // namespace tilewright::linpack
