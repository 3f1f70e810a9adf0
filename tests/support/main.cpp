#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>
#include <vector>

#include "core/cpu.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  using enum tilewright::Isa;
  const std::vector<tilewright::Isa> modelled{TILEWRIGHT_MODELLED_LEVELS};
  for (const tilewright::Isa isa : tilewright::kAllIsas) {
    const bool runs = tilewright::is_supported(isa) && isa <= tilewright::active_isa();
    const char* how = std::ranges::count(modelled, isa) > 0 ? "modelled" : "native";
    std::cout << tilewright::name(isa) << ": " << (runs ? how : "skipped") << '\n';
  }
  return RUN_ALL_TESTS();
}
