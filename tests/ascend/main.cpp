#include <gtest/gtest.h>

#include <iostream>

#include "ascend/device.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  try {
    const std::string name = tilewright::test::open_npu();
    std::cout << "device: " << name << '\n';
  } catch (const std::runtime_error& error) {
    std::cout << error.what() << "; without a card, run make ascend-check ASCEND_MODE=cpu\n";
    return 1;
  }
  return RUN_ALL_TESTS();
}
