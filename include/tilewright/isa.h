// Instruction-set levels. One binary holds them all, and picks one at run time.
#pragma once

#include <cstdint>
#include <string_view>

namespace tilewright {

// In order of preference. The numeric values may change between releases; the names do not.
enum class Isa : std::uint8_t { portable, avx2, avx2_vnni, avx512, avx512_vnni, avx512_bf16, amx };

// The spelling that TILEWRIGHT_ISA takes, such as "avx512-bf16".
std::string_view name(Isa isa);

bool is_supported(Isa isa);

// The best supported level that is not above TILEWRIGHT_ISA, which is read once.
// Throws Error if that variable names no level.
Isa active_isa();

}  // namespace tilewright
