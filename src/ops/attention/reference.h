// Attention over one whole sequence in plain FP64 loops, for tests.
#pragma once

#include <vector>

#include "core/array.h"

namespace tilewright::attention {

// q is [T, heads, dk], k [T, kv heads, dk] and v [T, kv heads, dv]. The result is [T, heads, dv].
std::vector<double> reference(const Array& q, const Array& k, const Array& v, double scale,
                              int window);

}  // namespace tilewright::attention
