// The memory that a layer and its calls take.
#include <atomic>
#include <cstdlib>
#include <new>

#include "ops/moe/case.h"

// Counts every allocation in the test program. AddressSanitizer has its own operators.
namespace {
std::atomic<int64_t> allocations = 0;
}

#if !defined(__SANITIZE_ADDRESS__)
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes + (bytes == 0 ? 1 : 0))) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}
#endif

namespace tilewright {
namespace {

using test::Buffer;
using test::MoeCase;

TEST(MoeResources, LargeCallsAllocateNothingInSteadyState) {
  if (allocations == 0) GTEST_SKIP() << "allocations are not counted under AddressSanitizer";
  MoeCase setup({64, 64, 8, 2, 64}, DType::i8);
  const MoE layer = setup.layer({});
  Buffer x = setup.tokens(100), y = x;
  Workspace workspace;
  const Context context{.threads = 2, .workspace = &workspace};
  layer.forward(x, y.tensor(), context);
  const std::pair before(allocations.load(), workspace.reserve(0));
  layer.forward(x, y.tensor(), context);
  EXPECT_EQ(std::pair(allocations.load(), workspace.reserve(0)), before);
}

TEST(MoeResources, LargeLayersPackIntoLittleMoreThanTheirWeights) {
  for (const DType dtype : {DType::i8, DType::bf16}) {
    const MoeCase setup({256, dtype == DType::i8 ? 128 : 96, 16, 4, 128}, dtype);
    int64_t originals = 0;
    for (const auto& [name, tensor] : setup.tensors)
      originals += tensor.size() * size_of(tensor.array().dtype);
    EXPECT_LE(setup.layer({}).packed_bytes(), 1.05 * static_cast<double>(originals));
  }
}

TEST(MoeResources, LargeBatchesTakeWorkspaceByPairsNotByExperts) {
  MoeCase setup({8, 8, 1024, 2}, DType::i8);
  constexpr int kTokens = 10000;
  Workspace workspace;
  forward(setup.layer({}), setup.tokens(kTokens), {.threads = 2, .workspace = &workspace});
  EXPECT_LT(workspace.capacity(), size_t{kTokens} * 1024);  // a quarter of all the logits
}

}  // namespace
}  // namespace tilewright
