// What this CPU is, and which level a call runs at.
#pragma once

#include <span>

#include "core/levels.h"
#include "tilewright/context.h"

namespace tilewright {

struct Cpu {
  uint32_t levels = bit_of(Isa::portable);  // those that are usable
  // Whether vdpbf16ps beats widening to f32. On Intel cores it has half the flops of an f32 FMA.
  bool fast_bf16_dot = false;
  // If not 0, only the first so many cores have vmadot.
  int cores_with_ime = 0;
  // Per core. The defaults, for systems that do not say, are the smallest in common use.
  int64_t l1_bytes = int64_t{32} << 10;
  int64_t l2_bytes = int64_t{512} << 10;
};

// Asks the hardware. Tests that run on instruction models link another definition.
Cpu detect_cpu();

// Without the levels that one of these cores lacks.
Cpu common_to(Cpu cpu, std::span<const int> cores);

// As all of this process's threads find it.
const Cpu& this_cpu();

// How to reach a higher level on this CPU, or nothing.
std::string_view advice_for(const Cpu& cpu);

// A level of this architecture, in any letter case. The error names `setting`.
Isa parse_isa(std::string_view setting, std::string_view value);

Isa isa_for(const Context& context);

}  // namespace tilewright
