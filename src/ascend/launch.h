// The one use of syntax that only CANN's compiler knows. The tests' model replaces this file.
#pragma once

#include "ascend/entry.h"

#ifdef ASCENDC_CPU_DEBUG
#include "cpu_debug_launch.h"
#endif

// The second term is a pointer in CANN 8.5 and an integer in 9.1, and 0 suits both.
#define TILEWRIGHT_LAUNCH(kernel, launch, ...) \
  kernel<<<(launch).blocks, 0, (launch).stream>>>(__VA_ARGS__)
