#pragma once

#include "core/dispatch.h"
#include "matrix/kernel.h"
#include "ops/hstu/cpu/bias_stages.h"
#include "ops/hstu/cpu/stages.h"

namespace tilewright::hstu {

// All the code that one call takes from its level.
struct Backend {
  Backend(DType input, Isa isa)
      : kernel(input, isa),
        stages(table_for_bf16<Stages>(isa)),
        bias(table_for_width<BiasStages>(isa)) {}

  matrix::Kernel kernel;
  const Stages& stages;
  const BiasStages& bias;
};

}  // namespace tilewright::hstu
