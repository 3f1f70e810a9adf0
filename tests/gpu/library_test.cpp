// Opening the CUDA library, in a program that has linked no kernel.
#include "gpu/library.h"

#include <cstdlib>

#include "support/buffer.h"

namespace tilewright::test {
namespace {

// One test, since a library that has opened stays open.
TEST(Library, SaysWhatIsMissingAndIsTriedAgain) {
  setenv("TILEWRIGHT_CUDA_LIBRARY", "./absent.so", 1);
  EXPECT_TRUE(is_refused(gpu::runtime, "absent.so"));
  EXPECT_TRUE(is_refused(gpu::runtime, "install Tilewright again with TILEWRIGHT_CUDA=ON"));
  setenv("TILEWRIGHT_CUDA_LIBRARY", TILEWRIGHT_EMULATED_LIBRARY, 1);
  EXPECT_TRUE(gpu::runtime().devices().front().emulated);
  EXPECT_TRUE(is_refused([] { gpu::find_entry("tilewright_cuda_absent"); }, "from another build"));
}

}  // namespace
}  // namespace tilewright::test
