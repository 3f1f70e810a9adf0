// gpu::Call and gpu::Runtime, where a GPU and the emulator must agree.
#include "gpu/call.h"

#include <numeric>

#include "support/mirror.h"

namespace tilewright::test {
namespace {

using Bytes = std::vector<std::uint8_t>;

Checker on_device(int index) {
  return Checker("probe").beside("x", {.device = {Device::Kind::cuda, index}});
}

Bytes download(const void* from, size_t size) {
  Bytes bytes(size);
  gpu::runtime().copy(bytes.data(), from, size, gpu_context().stream);
  gpu::runtime().synchronize(gpu_context().stream);
  return bytes;
}

TEST(Call, UploadsTablesOfAnySize) {
  for (const size_t size : {1, 16, 1024, 1025, 32000, 64007}) {
    Bytes table(size);
    for (size_t i = 0; i < size; ++i) table[i] = i % 251;
    gpu::Call call(on_device(0), gpu_context());
    EXPECT_EQ(download(call.upload(table), size), table) << size;
  }
}

TEST(Call, GivesAlignedZerosAndNothingForNothing) {
  gpu::Call call(on_device(0), gpu_context());
  const int* zeros = call.zeros<int>(5);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(zeros) % 256, 0);
  EXPECT_EQ(download(zeros, 20), Bytes(20));
  EXPECT_EQ(call.scratch<int>(0), nullptr);
}

TEST(Call, OutlivesExhaustedMemory) {
  gpu::Call call(on_device(0), gpu_context());
  EXPECT_TRUE(is_refused([&] { call.scratch<std::byte>(call.facts().memory_bytes + 1); },
                         "probe: CUDA cannot allocate device memory"));
  EXPECT_EQ(download(call.upload(Bytes{1, 2, 3}), 3), (Bytes{1, 2, 3}));
}

TEST(Call, RefusesADeviceThatIsAbsent) {
  EXPECT_TRUE(is_refused([] { gpu::Call(on_device(99), {}); }, "GPUs here, got cuda:99"));
}

TEST(Call, IsCapturedWithItsScratchAndItsTables) {
  gpu::Runtime& runtime = gpu::runtime();
  const gpu::Stream stream = gpu_context().stream;
  const auto memory = runtime.allocate(3);
  runtime.fill(memory.get(), 9, 3, stream);
  const auto graph = runtime.capture(stream, [&] {
    gpu::Call call(on_device(0), gpu_context());
    runtime.copy(memory.get(), call.upload(Bytes{1, 2, 3}), 3, stream);
  });
  for (int replay = 0; replay < 2; ++replay) {
    EXPECT_EQ(download(memory.get(), 3), Bytes(3, 9));
    runtime.replay(*graph, stream);
    EXPECT_EQ(download(memory.get(), 3), (Bytes{1, 2, 3}));
    runtime.fill(memory.get(), 9, 3, stream);
  }
}

TEST(Runtime, OrdersStreamsByEvents) {
  gpu::Runtime& runtime = gpu::runtime();
  const auto other = runtime.create_stream();
  const auto memory = runtime.allocate(64), pinned = runtime.allocate_pinned(64);
  const auto filled = runtime.create_event(), copied = runtime.create_event();
  runtime.fill(memory.get(), 7, 64, other.get());
  runtime.record(*filled, other.get());
  runtime.wait_for(*filled, gpu_context().stream);
  runtime.copy(pinned.get(), memory.get(), 64, gpu_context().stream);
  runtime.record(*copied, gpu_context().stream);
  runtime.synchronize(*copied);
  EXPECT_EQ(pinned.get()[63], std::byte{7});
  EXPECT_GE(runtime.seconds_between(*filled, *copied), 0);
}

TEST(Mirror, KeepsViewsThatInterleaveOrCoincide) {
  std::vector<std::int8_t> host(33);
  std::iota(host.begin(), host.end(), 0);
  Mirror on_gpu;
  const Tensor even = on_gpu(view(&host[0], {16}, {2})), odd = on_gpu(view(&host[31], {16}, {-2}));
  EXPECT_EQ(on_gpu(ConstTensor(view(&host[0], {4}))).data, even.data);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(odd.data) % 16, 15);
  gpu::runtime().fill(static_cast<std::byte*>(even.data) + 30, 100, 1, gpu_context().stream);
  gpu::runtime().fill(static_cast<std::byte*>(odd.data) - 30, 101, 1, gpu_context().stream);
  std::vector expected = host;
  expected[30] = 100;
  expected[1] = 101;
  on_gpu.fetch();
  EXPECT_EQ(host, expected);
}

}  // namespace
}  // namespace tilewright::test
