// Every rank runs every test. A collective test must therefore go on after a failure.
#include <gtest/gtest.h>

#include "common/program.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  return tilewright::program::run("tests", argc, argv, [](const auto&) { return RUN_ALL_TESTS(); });
}
