// What a run will need, and what it has cost.
#pragma once

#include "bbh/evolution.h"

namespace tilewright::bbh {

// On each of `ranks` ranks, wherever the boxes go. A grid of any size may be asked about.
double bytes_per_rank(const Case& setup, int ranks);

// Of the right-hand side, with the patches as they are now.
double evaluations_per_step(const Spacetime& spacetime);

// From timing the finest level on flat space. Collective.
double estimate_seconds_per_step(const Case& setup, const Workers& workers);

// The FP64 flops per second of all workers in a register-only loop. Collective.
double measure_peak(const Workers& workers);

// As "12.3 s", "45 min" or "6.7 h".
std::string duration(double seconds);

}  // namespace tilewright::bbh
