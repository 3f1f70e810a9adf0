// HSTU attention on an NPU. Both refuse what the kernels lack, and wait for them to finish.
#pragma once

#include "ops/hstu/ascend/plan.h"

namespace tilewright::hstu::npu {

void run_forward(const Problem& on_device, const MutableArray& out, const HstuOptions& options,
                 const Context& context, const Settings& settings = {});

void run_backward(const Problem& on_device, const Gradients& gradients, const HstuOptions& options,
                  const Context& context, const Settings& settings = {});

}  // namespace tilewright::hstu::npu
