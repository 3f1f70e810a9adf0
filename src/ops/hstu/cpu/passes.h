#pragma once

#include "ops/hstu/cpu/backend.h"
#include "ops/hstu/plan.h"

namespace tilewright::hstu {

void run_forward(const Problem& problem, const MutableArray& out, const ForwardPlan& plan,
                 const Backend& backend, int threads, const Context& context);

void run_backward(const Problem& problem, const Gradients& gradients, const BackwardPlan& plan,
                  const Backend& backend, int threads, const Context& context);

}  // namespace tilewright::hstu
