// Stands in for src/core/detect_cpu.cpp: a CPU with every level. Its caches are small, so that
// short test cases span many tiles.
#include "core/cpu.h"

namespace tilewright {

Cpu detect_cpu() {
  Cpu cpu{.fast_bf16_dot = true, .l1_bytes = 16 << 10, .l2_bytes = 128 << 10};
#if defined(__x86_64__)
  cpu.levels = (1U << kAllIsas.size()) - 1;
#endif
  return cpu;
}

}  // namespace tilewright
