// Mistakes planted in host code, which the emulator's streams and its memory limit must show.
#include <gtest/gtest-spi.h>

#include <thread>

#include "gpu/emulated.h"

namespace tilewright::test {
namespace {

Checker on_cuda(int index = 0) {
  return Checker("probe").beside("x", {.device = {Device::Kind::cuda, index}});
}

class Streams : public testing::Test {
 protected:
  int seen() const { return std::to_integer<int>(*pinned); }

  gpu::Runtime& runtime = gpu::runtime();
  const gpu::Stream ours = gpu_context().stream;
  const std::shared_ptr<void> other = runtime.create_stream();
  const std::shared_ptr<gpu::Event> event = runtime.create_event();
  const std::shared_ptr<std::byte> memory = runtime.allocate(1),
                                   pinned = runtime.allocate_pinned(1);
};

TEST_F(Streams, AReaderThatDoesNotWaitIsTooEarly) {
  runtime.fill(memory.get(), 1, 1, other.get());
  runtime.copy(pinned.get(), memory.get(), 1, ours);
  runtime.synchronize(ours);
  EXPECT_EQ(seen(), 0xFF);
  runtime.copy(pinned.get(), memory.get(), 1, other.get());
  EXPECT_EQ(seen(), 0xFF);
  runtime.synchronize(other.get());
  EXPECT_EQ(seen(), 1);
}

TEST_F(Streams, AWriterThatDoesNotWaitIsTooEarly) {
  for (const bool waits : {false, true}) {
    runtime.fill(memory.get(), 1, 1, other.get());
    runtime.record(*event, other.get());
    runtime.wait_for(*event, ours);
    runtime.copy(pinned.get(), memory.get(), 1, ours);
    runtime.record(*event, ours);
    if (waits) runtime.wait_for(*event, other.get());
    runtime.fill(memory.get(), 2, 1, other.get());
    runtime.synchronize(ours);
    EXPECT_EQ(seen(), waits ? 1 : 2);
  }
}

TEST_F(Streams, AnEventHasNoTimeUntilItIsReached) {
  runtime.record(*event, ours);
  EXPECT_TRUE(is_refused([&] { runtime.seconds_between(*event, *event); }, "not ready"));
}

TEST_F(Streams, ScratchLastsOnlyAsLongAsItsCall) {
  const int* stale = gpu::Call(on_cuda(), gpu_context()).scratch<int>(1);
  EXPECT_TRUE(faults([&] { emulate({1, 32}, [&] { gpu::load(stale); }); }, "freed"));
  gpu::Call call(on_cuda(), {.stream = other.get()});
  const int* early = call.scratch<int>(1);
  EXPECT_TRUE(faults([&] { emulate({1, 32}, [&] { gpu::load(early); }); }, "has not reached"));
}

TEST_F(Streams, AFaultSurvivesTheFreeingOfMemory) {
  runtime.fill(memory.get(), 0, 2, ours);
  runtime.allocate(1).reset();
  EXPECT_TRUE(faults([&] { runtime.synchronize(ours); }, "a copy or fill of 2 bytes is out of"));
  EXPECT_NO_THROW(runtime.synchronize(ours));
}

TEST_F(Streams, ACaptureForbidsWaitingAndAllocating) {
  const auto is_forbidden = [&](const std::function<void()>& work) {
    return is_refused([&] { runtime.capture(ours, work); }, "stream is capturing");
  };
  EXPECT_TRUE(is_forbidden([&] { runtime.synchronize(ours); }));
  EXPECT_TRUE(is_forbidden([&] { runtime.allocate(1); }));
  EXPECT_NO_THROW(runtime.synchronize(ours));
}

TEST_F(Streams, ACaptureFollowsEventsToOtherStreams) {
  const auto graph = runtime.capture(ours, [&] {
    runtime.record(*event, ours);
    runtime.wait_for(*event, other.get());
    runtime.fill(pinned.get(), 5, 1, other.get());
    runtime.record(*event, other.get());
    runtime.wait_for(*event, ours);
  });
  runtime.synchronize(other.get());
  EXPECT_EQ(seen(), 0xFF);
  runtime.replay(*graph, ours);
  runtime.synchronize(ours);
  EXPECT_EQ(seen(), 5);
}

TEST_F(Streams, ThePoolGrowsOnceAndHiddenWaitsAreCounted) {
  const auto call_once = [] { gpu::Call(on_cuda(), gpu_context()).zeros<int>(1000); };
  runtime.trim_pool();
  EXPECT_EQ(emulator::profile(call_once).allocations, 1);
  const emulator::Profile steady = emulator::profile(call_once);
  EXPECT_EQ(steady.allocations, 0);
  EXPECT_EQ(steady.host_waits, 0);
  std::byte pageable{};
  EXPECT_EQ(emulator::profile([&] { runtime.copy(&pageable, memory.get(), 1, ours); }).host_waits,
            1);
}

TEST_F(Streams, MemoryEndsAtTheLimit) {
  runtime.trim_pool();
  const emulator::Machine machine({.memory_bytes = emulator::memory_in_use() + 1000});
  gpu::Call(on_cuda(), gpu_context()).scratch<std::byte>(600);
  EXPECT_EQ(runtime.free_bytes(), 400);
  auto all = runtime.allocate(1000);  // the pool gives way
  EXPECT_TRUE(is_refused([&] { runtime.allocate(1); }, "out of memory"));
  all.reset();
  EXPECT_EQ(runtime.free_bytes(), 1000);
}

TEST_F(Streams, MemoryThatIsNotTouchedCostsNothing) {
  const size_t before = emulator::memory_in_use(), bytes = size_t{70} << 30;
  const auto huge = runtime.allocate(bytes);
  EXPECT_EQ(emulator::memory_in_use(), before + bytes);
}

TEST_F(Streams, ACallEntersItsDeviceAndLeavesIt) {
  {
    gpu::Call call(on_cuda(1), {});
    EXPECT_EQ(runtime.exchange_device(1), 1);
    EXPECT_TRUE(faults([] { emulate({1, 32}, [] {}); }, "has a stream of device 0"));
  }
  EXPECT_EQ(runtime.exchange_device(0), 0);
  const emulator::Machine turing({.capability = 75});
  EXPECT_TRUE(is_refused([] { gpu::Call(on_cuda(), {}); }, "must be sm_80 or later"));
}

TEST_F(Streams, ServeSeveralHostThreads) {
  const auto counter = on_device<int>(1);
  runtime.fill(counter.get(), 0, sizeof(int), ours);
  runtime.synchronize(ours);
  const auto add = [&] {
    const auto stream = runtime.create_stream();
    for (int i = 0; i < 100; ++i) {
      emulator::enqueue([&] { gpu::atomic_add(counter.get(), 1); }, {1, 32}, stream.get());
      runtime.synchronize(stream.get());
    }
  };
  std::thread second(add);
  add();
  second.join();
  int total = 0;
  runtime.copy(&total, counter.get(), sizeof total, ours);
  EXPECT_EQ(total, 6400);
}

TEST_F(Streams, AMirrorNoticesAnInputThatChanges) {
  const float input = 1;
  Mirror on_gpu;
  runtime.fill(const_cast<void*>(on_gpu(view(&input, {1})).data), 0, sizeof input, ours);
  EXPECT_NONFATAL_FAILURE(on_gpu.fetch(), "an input of 4 bytes has changed");
}

}  // namespace
}  // namespace tilewright::test
