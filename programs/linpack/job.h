// From the command line and HPL.dat to a sweep that the ranks can run. All of this is collective.
#pragma once

#include "linpack/arithmetic.h"
#include "linpack/grid.h"
#include "linpack/options.h"
#include "linpack/sweep.h"

namespace tilewright::linpack {

struct Job {
  int ranks, nodes;
  Sweep sweep = {};
  Method method = {};
  std::optional<std::string> file = {};  // absent if the sweep was chosen here
  std::string products = {};             // what does them: a level, or a BLAS
};

// This rank's arithmetic while `ranks` are at work.
Compute compute_for(Gemm gemm, const Blas* blas, const Communicator& ranks);

// Reads the file, or chooses what the options leave open.
Job prepare(const Options& options, const Blas* blas, const Communicator& world);

// Refuses a job with a run that lacks ranks or memory, before any starts.
void check_resources(const Job& job, const Communicator& world);

// Does --init.
void write_tuned_file(const Options& options, const Communicator& world);

}  // namespace tilewright::linpack
