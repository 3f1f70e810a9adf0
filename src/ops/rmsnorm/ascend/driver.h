#pragma once

#include "core/check.h"
#include "ops/rmsnorm/ascend/plan.h"
#include "ops/rmsnorm/problem.h"

namespace tilewright::norm::npu {

// Refuses the forms that the kernel lacks, and queues it.
void run_forward(const Checker& check, const Problem& problem, const Outputs& out,
                 const Context& context, const Techniques& techniques = {});

}  // namespace tilewright::norm::npu
