#include <gtest/gtest.h>

#include <iostream>

#include "gpu/library.h"
#include "tilewright/error.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  try {
    const std::string name = tilewright::gpu::runtime().devices().front().name;
    std::cout << "device: " << name << '\n';
  } catch (const tilewright::Error& error) {
    // Only the lack of a GPU excuses the tests: a library that cannot be opened does not.
    const bool absent = std::string_view(error.what()).starts_with("CUDA cannot find a driver");
    std::cout << (absent ? "skipped: " : "failed: ") << error.what() << '\n';
    return absent ? TILEWRIGHT_SKIPPED : 1;
  }
  return RUN_ALL_TESTS();
}
