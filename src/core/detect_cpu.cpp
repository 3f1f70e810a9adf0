#include <unistd.h>

#include <cstdio>
#include <string_view>

#include "core/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#if defined(__linux__)
#include <sys/auxv.h>
#include <sys/prctl.h>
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
    if (usable) cpu.levels |= bit_of(isa);
  };
  allow(Isa::avx2, avx2);
  allow(Isa::avx2_vnni, avx2 && has(CpuidLeaf(7, 1).eax, 4));
  allow(Isa::avx512, avx512);
  allow(Isa::avx512_vnni, vnni);
  allow(Isa::avx512_bf16, bf16);
  allow(Isa::amx, bf16 && tiles && may_use_tiles());
  cpu.fast_bf16_dot = bf16 && !__builtin_cpu_is("intel");
}

#elif defined(__aarch64__) && defined(__linux__)

// Each level needs those below it. Every core with 256-bit SVE has the extensions of neon-i8mm.
void detect_levels(Cpu& cpu) {
  const uint64_t first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
  if ((first & HWCAP_ASIMDDP) == 0) return;
  cpu.levels |= bit_of(Isa::neon_dot);
  if ((second & HWCAP2_I8MM) == 0 || (second & HWCAP2_BF16) == 0) return;
  cpu.levels |= bit_of(Isa::neon_i8mm);
  if ((first & HWCAP_SVE) == 0) return;
  if ((prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK) == 32) cpu.levels |= bit_of(Isa::sve256);
}

#elif defined(TILEWRIGHT_RVV)

// Some kernels announce V for the draft 0.7.1 too. That refuses this vtype, and so gives 0.
int64_t vector_bytes() {
  if ((getauxval(AT_HWCAP) >> ('V' - 'A') & 1) == 0) return 0;
  int64_t bytes = 0;
  asm volatile(".insn i 0x57, 7, %0, zero, 0xC0" : "=r"(bytes));  // vsetvli e8, m1, ta, ma
  return bytes;
}

// No flag announces vmadot, so it goes by the core's identity.
bool is_spacemit_x60() {
  std::FILE* file = std::fopen("/proc/cpuinfo", "re");
  if (file == nullptr) return false;
  char vendor[24] = "", core[24] = "";
  for (char line[128]; std::fgets(line, sizeof line, file) != nullptr;) {
    std::sscanf(line, "mvendorid : %23s", vendor);
    std::sscanf(line, "marchid : %23s", core);
  }
  std::fclose(file);
  return std::string_view(vendor) == "0x710" && std::string_view(core) == "0x8000000058000001";
}

// A level's code is for one vector length, and gives wrong numbers at another.
void detect_levels(Cpu& cpu) {
  const int64_t bytes = vector_bytes();
  if (bytes == 16) cpu.levels |= bit_of(Isa::rvv128);
  if (bytes != 32) return;
  cpu.levels |= bit_of(Isa::rvv256);
  if (!is_spacemit_x60()) return;
  cpu.levels |= bit_of(Isa::ime);
  cpu.cores_with_ime = 4;  // the first of the K1's two clusters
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
