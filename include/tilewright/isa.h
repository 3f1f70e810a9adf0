// Instruction-set levels. One binary holds them all, and picks one at run time.
#pragma once

#include <cstdint>
#include <string_view>

namespace tilewright {

// Each architecture's, in order of preference. The numeric values may change between releases; the
// names do not.
enum class Isa : std::uint8_t {
  portable,  // what every CPU of the architecture has: SSE2, NEON, or on RISC-V no vectors
  // x86-64
  avx2,
  avx2_vnni,
  avx512,
  avx512_vnni,
  avx512_bf16,
  amx,
  // aarch64
  neon_dot,
  neon_i8mm,
  sve256,
  // riscv64
  rvv128,
  rvv256,
  ime,
};

// The spelling that TILEWRIGHT_ISA takes, such as "avx512-bf16".
std::string_view name(Isa isa);

bool is_supported(Isa isa);

// The best supported level that is not above TILEWRIGHT_ISA, which is read once.
// Throws Error if that variable names no level of this architecture.
Isa active_isa();

}  // namespace tilewright
