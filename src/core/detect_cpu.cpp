#include <unistd.h>

#include "core/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#if defined(__linux__)
#include <sys/syscall.h>
#endif

namespace tilewright {
namespace {

#if defined(__x86_64__)

// Linux hands out the 8 KiB of tile state only on request, once for the whole process.
bool may_use_tiles() {
#if defined(__linux__)
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;               // XFEATURE_XTILEDATA
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

struct CpuidLeaf {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  CpuidLeaf(unsigned leaf, unsigned subleaf) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }
};

bool has(unsigned word, int bit) { return (word >> bit & 1) != 0; }

// The builtin also checks that the system saves the registers. CPUID covers the features that
// not every supported compiler has a name for.
void detect_levels(Cpu& cpu) {
  __builtin_cpu_init();
  const CpuidLeaf basic(1, 0);
  const CpuidLeaf structured(7, 0);
  const bool f16c_movbe_lzcnt =
      has(basic.ecx, 29) && has(basic.ecx, 22) && has(CpuidLeaf(0x80000001, 0).ecx, 5);
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
                    f16c_movbe_lzcnt;
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  const bool vnni = avx512 && __builtin_cpu_supports("avx512vnni");
  const bool bf16 = vnni && __builtin_cpu_supports("avx512bf16");
  const bool tiles = has(structured.edx, 22) && has(structured.edx, 24) && has(structured.edx, 25);

  const auto allow = [&](Isa isa, bool usable) {
    if (usable) cpu.levels |= 1U << static_cast<int>(isa);
  };
  allow(Isa::avx2, avx2);
  allow(Isa::avx2_vnni, avx2 && has(CpuidLeaf(7, 1).eax, 4));
  allow(Isa::avx512, avx512);
  allow(Isa::avx512_vnni, vnni);
  allow(Isa::avx512_bf16, bf16);
  allow(Isa::amx, bf16 && tiles && may_use_tiles());
  cpu.fast_bf16_dot = bf16 && !__builtin_cpu_is("intel");
}

#else

void detect_levels(Cpu& /*cpu*/) {}

#endif

}  // namespace

Cpu detect_cpu() {
  Cpu cpu;
  detect_levels(cpu);
#if defined(_SC_LEVEL1_DCACHE_SIZE)
  if (const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) cpu.l1_bytes = bytes;
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) cpu.l2_bytes = bytes;
#endif
  return cpu;
}

}  // namespace tilewright
