// Stands in for src/core/detect_cpu.cpp: a CPU with every modelled level. Its caches are small, so
// that short test cases span many tiles.
#include "core/cpu.h"

namespace tilewright {

Cpu detect_cpu() {
  Cpu cpu{
      .levels = kBuiltLevels, .fast_bf16_dot = true, .l1_bytes = 16 << 10, .l2_bytes = 128 << 10};
  // The shipped avx2 and rvv256 serve the modelled levels of their widths.
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2")) cpu.levels &= ~(bit_of(Isa::avx2) | bit_of(Isa::avx2_vnni));
#else
  cpu.levels &= ~bit_of(Isa::rvv128);
#endif
  return cpu;
}

}  // namespace tilewright
