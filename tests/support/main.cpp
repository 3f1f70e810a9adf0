#include <gtest/gtest.h>

#include <iostream>

#include "core/cpu.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  for (const tilewright::Isa isa : tilewright::kAllIsas) {
    const bool runs = tilewright::is_supported(isa) && isa <= tilewright::active_isa();
    std::cout << tilewright::name(isa) << ": " << (runs ? TILEWRIGHT_LEVELS_ARE : "skipped")
              << '\n';
  }
  return RUN_ALL_TESTS();
}
