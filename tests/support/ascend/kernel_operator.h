// Ascend C as the model has it: the calls that our kernels need of a 910B, under CANN's names.
// Like the kernels, these headers are C++17. model.h says what is checked.
#pragma once

#include <math.h>  // the scalar unit's sqrt

#include "support/ascend/api/copies.h"
#include "support/ascend/api/cube.h"
#include "support/ascend/api/ordering.h"
#include "support/ascend/api/vector.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
#define __NPU_ARCH__ 2201
#define __aicore__
#define __global__
#define __gm__
// NOLINTEND(bugprone-reserved-identifier)
#define GM_ADDR uint8_t*

#define KERNEL_TASK_TYPE_DEFAULT(type) ::AscendC::model::declare_kernel(::AscendC::model::type)
#define ASCEND_IS_AIC (::AscendC::model::on_cube())
#define ASCEND_IS_AIV (!::AscendC::model::on_cube())
