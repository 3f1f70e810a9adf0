// Loads that run at the machine's limits, for benchmarks to time beside the operators.
#pragma once

#include <span>

#include "core/integer.h"
#include "tilewright/context.h"
#include "tilewright/tensor.h"

namespace tilewright::matrix {

// Every thread runs `rounds` rounds of the register-only multiply-add that the context's level uses
// for inputs of `dtype`. Returns the flops done.
double run_peak_loop(DType dtype, int64_t rounds, const Context& context = {});

// The threads each read their share of `memory`, `passes` times over. Returns the bytes read.
double run_read_loop(std::span<const float> memory, int passes, const Context& context = {});

}  // namespace tilewright::matrix
