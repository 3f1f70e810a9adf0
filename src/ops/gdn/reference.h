// Both operators in plain FP64 loops, for tests. They write the problem's outputs, of any type.
#pragma once

#include "ops/gdn/problem.h"

namespace tilewright::gdn {

void reference(const RuleProblem& problem);
void reference(const ConvProblem& problem);

}  // namespace tilewright::gdn
