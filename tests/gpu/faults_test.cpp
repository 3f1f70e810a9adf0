// Mistakes planted in kernels, each of which the emulator must name in both orders of threads.
#include <algorithm>

#include "gpu/emulated.h"
#include "gpu/product.cuh"

namespace tilewright::test {
namespace {

using gpu::kWarp, gpu::lane_index, gpu::load, gpu::store, gpu::thread_index;

class Faults : public testing::TestWithParam<bool> {
 protected:
  // Of one block of two warps, with a word of shared memory for each thread.
  static void run(const std::function<void(int* shared)>& thread) {
    emulate({1, 2 * kWarp, 2 * kWarp * sizeof(int)}, [&] { thread(&gpu::shared_as<int>()); });
  }

  static auto has(std::string_view text, const std::function<void(int* shared)>& thread) {
    return faults([&] { run(thread); }, text);
  }

  static auto product_has(std::string_view text, Mistake mistake) {
    ProductCase<BFloat16> product(64, 32, 128);
    product.launch(mistake);
    return faults([&] { product.is_right(); }, text);
  }

 private:
  emulator::Machine machine_{{.reversed = GetParam()}};
};
INSTANTIATE_TEST_SUITE_P(Reversed, Faults, testing::Bool());

TEST_P(Faults, AShortWait) {
  EXPECT_TRUE(product_has("reads shared memory before a wait", Mistake::short_wait));
}

TEST_P(Faults, NoBarrierBeforeReading) {
  EXPECT_TRUE(product_has("reads shared memory", Mistake::no_barrier_before_reading));
}

TEST_P(Faults, NoBarrierBeforeOverwriting) {
  EXPECT_TRUE(product_has("overwrites shared memory that lanes of warp",
                          Mistake::no_barrier_before_overwriting));
}

TEST_P(Faults, NameTheirLineAndLeaveTheEmulatorUsable) {
  const std::string line = "faults_test.cpp:" + std::to_string(__LINE__ + 2);
  const auto stray = [](int* shared) {
    if (thread_index() == 40) load(shared - 1);
    gpu::sync_block();
  };
  EXPECT_TRUE(has(line + ": block 0, thread 40: ", stray));
  ProductCase<BFloat16> product(64, 32, 128);
  product.launch();
  EXPECT_TRUE(product.is_right());
}

// Here the values are right in the order that runs: only the bookkeeping can tell.
TEST_P(Faults, ARaceThatDidNoHarm) {
  const auto pass_on = [](int distance, void (*between)()) {
    return [=](int* shared) {
      const int turn = GetParam() ? 63 - thread_index() : thread_index();
      if (turn == 0) store(shared, 1);
      between();
      if (turn == distance) load(shared);
    };
  };
  const char* race = " wrote at line ";
  EXPECT_TRUE(has(race, pass_on(1, [] {})));
  EXPECT_TRUE(has(race, pass_on(1, [] { gpu::shuffle(0, 0); })));
  EXPECT_NO_THROW(run(pass_on(1, [] { gpu::sync_warp(); })));
  EXPECT_TRUE(has(race, pass_on(kWarp, [] { gpu::sync_warp(); })));
  EXPECT_NO_THROW(run(pass_on(kWarp, [] { gpu::sync_block(); })));
}

TEST_P(Faults, AWriteAfterAnyReaderButTheLast) {
  EXPECT_TRUE(has("overwrites shared memory that several warps read", [](int* shared) {
    load(shared);
    gpu::sync_warp();
    if (thread_index() == (GetParam() ? 0 : 63)) store(shared, 1);
  }));
}

TEST_P(Faults, WritesThatDisagree) {
  EXPECT_TRUE(has("overwrites", [](int* shared) { store(shared, thread_index()); }));
  EXPECT_NO_THROW(run([](int* shared) { store(shared, 7); }));
  EXPECT_NO_THROW(run([](int* shared) {
    store(reinterpret_cast<char*>(shared) + thread_index(), static_cast<char>(thread_index()));
  }));
}

TEST_P(Faults, AWideReadOfANarrowWrite) {
  EXPECT_TRUE(has("that thread 5 wrote", [](int* shared) {
    if (thread_index() == 5) store(reinterpret_cast<char*>(shared) + 15, char{1});
    gpu::ballot(true);
    if (thread_index() == 6) load<4>(shared);
  }));
}

TEST_P(Faults, AtomicsBesidePlainAccesses) {
  EXPECT_TRUE(has("updated at line", [](int* shared) {
    gpu::atomic_add(shared, 1);
    gpu::sync_warp();
    if (gpu::warp_index() == (GetParam() ? 0 : 1)) load(shared);
  }));
  EXPECT_TRUE(has("updates shared memory that thread", [](int* shared) {
    if (thread_index() == (GetParam() ? 63 : 0)) store(shared, 0);
    gpu::atomic_add(shared, 1);
  }));
}

TEST_P(Faults, ACopyThatIsNotCommittedOrIsOverwritten) {
  const auto source = on_device<int>(1);
  EXPECT_TRUE(has("reads shared memory before a wait", [&](int* shared) {
    gpu::copy_async<4>(shared + thread_index(), source.get());
    gpu::wait_copies();
    gpu::sync_block();
    load(shared + thread_index());
  }));
  EXPECT_TRUE(has("overwrites shared memory before a wait", [&](int* shared) {
    gpu::copy_async<4>(shared + thread_index(), source.get());
    store(shared + thread_index(), -1);
  }));
}

TEST_P(Faults, StrayAccesses) {
  const auto memory = on_device<int>(63);
  int* global = memory.get();
  EXPECT_TRUE(has("offset 252 of 252 bytes", [&](int*) { load(global + thread_index()); }));
  EXPECT_TRUE(has("offset -4 of 252 bytes", [&](int*) { store(global - 1, 0); }));
  EXPECT_TRUE(has("offset 240 of 252 bytes", [&](int*) { load<4>(global + 60); }));
  EXPECT_TRUE(has("offset 240 of 252", [&](int* shared) { gpu::copy_async(shared, global + 60); }));
  EXPECT_TRUE(
      has("of 256 bytes of shared", [](int* shared) { load(shared + thread_index() + 1); }));
  EXPECT_TRUE(has("16 bytes is misaligned by 8", [&](int*) { load<4>(global + 2); }));
  EXPECT_TRUE(has("misaligned by 4", [&](int* shared) { gpu::copy_async(shared, global + 1); }));
  EXPECT_TRUE(has("a row that is misaligned", [](int* shared) {
    uint32_t matrices[2];
    gpu::load_matrices<false>(matrices, shared + 2);
  }));
}

TEST_P(Faults, MemoryThatIsNotTheDevices) {
  const int on_host = 0;
  EXPECT_TRUE(has("an address of the host", [&](int*) { load(&on_host); }));
  const int* freed = on_device<int>(1).get();
  EXPECT_TRUE(has("has been freed", [&](int*) { load(freed); }));
  gpu::runtime().exchange_device(1);
  const auto elsewhere = on_device<int>(1);
  gpu::runtime().exchange_device(0);
  EXPECT_TRUE(has("the memory of device 1", [&](int*) { load(elsewhere.get()); }));
}

TEST_P(Faults, ADivergentMma) {
  const auto multiply = [](gpu::Site site = {}) {
    float sums[4] = {};
    gpu::mma<BFloat16>(sums, {0, 0, 0, 0}, {0, 0}, site);
  };
  EXPECT_TRUE(has("deadlock: only 16 lanes reach mma; thread 16 has returned", [&](int*) {
    if (lane_index() < 16) multiply();
  }));
  EXPECT_TRUE(has("only 31 lanes reach mma; thread 3 waits in sync_block", [&](int*) {
    if (thread_index() != 3) multiply();
    gpu::sync_block();
  }));
  const auto on_two_lines = [&](int*) {  // within a macro they would be one
    if (lane_index() < 16) return multiply();
    multiply();
  };
  EXPECT_TRUE(has("divergent mma", on_two_lines));
}

TEST_P(Faults, ADivergentBarrier) {
  const auto on_two_lines = [](int*) {
    if (gpu::warp_index() == 0) gpu::sync_block();
    gpu::sync_block();
  };
  EXPECT_TRUE(has("divergent sync_block", on_two_lines));
  for (const int leaving : {0, 1}) {
    EXPECT_NO_THROW(run([&](int*) {
      if (gpu::warp_index() != leaving) gpu::sync_block();
    }));
  }
}

TEST_P(Faults, ALaunchThatNoGpuTakes) {
  const emulator::Machine small({.shared_bytes = 99 << 10});
  EXPECT_NO_THROW(emulate({1, 1024, 99 << 10}, [] {}));
  EXPECT_TRUE(faults([] { emulate({1, 32, (99 << 10) + 1}, [] {}); }, "the limit is 101376"));
  EXPECT_TRUE(faults([] { emulate({1, 1056}, [] {}); }, "blocks of 1056 threads"));
  EXPECT_TRUE(faults([] { emulate({1, 48}, [] {}); }, "blocks of 48 threads"));
}

TEST_P(Faults, FreshMemoryIsPoisonedInEveryBlock) {
  const auto global = on_device<float>(1);
  emulate({2, kWarp, kWarp * sizeof(float)}, [&] {
    float* own = &gpu::shared_as<float>() + lane_index();
    EXPECT_TRUE(std::isnan(load(own)) && std::isnan(load(global.get())));
    store(own, 0.0F);
  });
}

TEST_P(Faults, AWarpRunsAsFarAheadAsItMay) {
  std::vector<int> order;
  emulate({2, 2 * kWarp}, [&] {
    for (int step = 0; step < 2; ++step) {
      if (lane_index() == 0) order.push_back(2 * gpu::block_index() + gpu::warp_index());
      gpu::sync_warp();
    }
  });
  if (GetParam()) std::ranges::reverse(order);
  EXPECT_EQ(order, (std::vector{0, 0, 1, 1, 2, 2, 3, 3}));
}

TEST(FaultsDeathTest, TheHostCannotTouchDeviceMemory) {
  const auto memory = on_device<int>(1);
  EXPECT_DEATH(*static_cast<volatile int*>(memory.get()) = 1, "");
}

}  // namespace
}  // namespace tilewright::test
