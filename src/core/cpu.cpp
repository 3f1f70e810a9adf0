#include "core/cpu.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "core/check.h"
#include "core/parallel.h"

namespace tilewright {
namespace {

Isa best_supported(Isa cap) {
  Isa best = Isa::portable;
  for (const Isa isa : kAllIsas) {
    if (isa <= cap && is_supported(isa)) best = isa;
  }
  return best;
}

Isa cap_from_environment() {
  const char* value = std::getenv("TILEWRIGHT_ISA");
  return value == nullptr || *value == '\0' ? kAllIsas.back() : parse_isa("TILEWRIGHT_ISA", value);
}

// Threads that start later take their cores from one of these.
std::vector<int> cpus_of_process() {
  std::vector<int> cpus;
  std::error_code unreadable;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", unreadable))
    std::ranges::copy(allowed_cpus(std::stoi(thread.path().filename())), std::back_inserter(cpus));
  return cpus;
}

}  // namespace

Cpu common_to(Cpu cpu, std::span<const int> cores) {
  if (cores.empty() || std::ranges::max(cores) >= cpu.cores_with_ime)
    cpu.levels &= ~bit_of(Isa::ime);
  return cpu;
}

const Cpu& this_cpu() {
  static const Cpu cpu = [] {
    const Cpu found = detect_cpu();
    return found.cores_with_ime != 0 ? common_to(found, cpus_of_process()) : found;
  }();
  return cpu;
}

std::string_view advice_for(const Cpu& cpu) {
#if defined(__riscv) && !defined(TILEWRIGHT_RVV)
  return "this build has no RVV: install clang 19 or later, and build it again";
#endif
  if (cpu.cores_with_ime == 0 || (cpu.levels & bit_of(Isa::ime)) != 0) return {};
  return "only the first cluster has the level ime: for that, run under `taskset -c 0-3`";
}

std::string_view name(Isa isa) {
  constexpr std::array kNames{"portable",    "avx2",   "avx2-vnni", "avx512",    "avx512-vnni",
                              "avx512-bf16", "amx",    "neon-dot",  "neon-i8mm", "sve256",
                              "rvv128",      "rvv256", "ime"};
  return kNames.at(static_cast<size_t>(isa));
}

Isa parse_isa(std::string_view setting, std::string_view value) {
  const auto spelling = [](unsigned char c) { return c == '_' ? '-' : std::tolower(c); };
  std::string names;
  for (const Isa isa : kAllIsas) {
    if (std::ranges::equal(value, name(isa), {}, spelling)) return isa;
    names.append(names.empty() ? "" : ", ").append(name(isa));
  }
  Checker("settings")
      .fail(Error::Kind::invalid_value, setting, " must be one of ", names, ", got '", value, "'");
}

bool is_supported(Isa isa) { return (this_cpu().levels & bit_of(isa)) != 0; }

Isa active_isa() {
  static const Isa isa = best_supported(cap_from_environment());
  return isa;
}

Isa isa_for(const Context& context) {
  if (!context.max_isa) return active_isa();
  // Levels of different architectures have only the lowest in common.
  const Isa cap = is_built(*context.max_isa) ? *context.max_isa : Isa::portable;
  return best_supported(std::min(cap, active_isa()));
}

}  // namespace tilewright
