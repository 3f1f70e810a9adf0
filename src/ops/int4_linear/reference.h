// The layer's formula in plain FP64 loops, with no rounding of activations, for tests.
#pragma once

#include <span>
#include <vector>

#include "ops/int4_linear/problem.h"

namespace tilewright::linear {

// [M, K] to [M, N].
std::vector<double> reference(const Problem& p, std::span<const double> x);

}  // namespace tilewright::linear
