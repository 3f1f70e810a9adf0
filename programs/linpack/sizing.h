// Choosing a grid, a block size and N where the user has not.
#pragma once

#include "linpack/arithmetic.h"
#include "linpack/grid.h"

namespace tilewright::linpack {

// As near square as `ranks` allows, with P <= Q: a process column talks for every pivot.
GridShape grid_for(int ranks);

int block_for(int64_t n, GridShape grid, Gemm gemm);

// The N whose matrix alone takes `bytes` on each rank.
int64_t size_filling(double bytes, GridShape grid);

// The largest N, in whole blocks, whose run takes at most that.
int64_t size_for_memory(double bytes, GridShape grid, int block);

// The N that all these ranks solve in about `seconds`, judged by a short product. Collective.
int64_t size_for_time(double seconds, bool mixed, const Compute& compute,
                      const Communicator& ranks);

}  // namespace tilewright::linpack
