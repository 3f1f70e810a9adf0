// What the emulator counts, on a few bands of the 12B's depth.
#include <iostream>

#include "ops/int4_linear/on_gpu.h"
#include "support/emulator/emulator.h"

namespace tilewright::linear {
namespace {

constexpr int kOutputs = 256, kInputs = 3840;

// A block takes `block_rows` by `block_outputs`.
void expect_lean(const Case& setup, int rows, int block_rows, int block_outputs) {
  const emulator::Machine smallest({.shared_bytes = 99 << 10});
  const GpuLayers layer({setup});
  Buffer xs(DType::f32, {rows, kInputs}), ys(DType::f32, {rows, kOutputs});
  test::Mirror on_gpu;
  const Tensor x = on_gpu(xs.tensor()), y = on_gpu(ys.tensor());
  const emulator::Profile profile = emulator::profile([&] { layer.queue(x, y); });

  const bool rounds_first = rows > 4;
  const int64_t bytes_of_input =
      rounds_first ? 4 + 2 + 2 * kOutputs / block_outputs : 4 * kOutputs / block_outputs;
  const int64_t needed = packed_bytes(layer.parts[0].format) * ceil_div(rows, block_rows) +
                         rows * (bytes_of_input * kInputs + int64_t{4} * kOutputs);
  const double ratio =
      static_cast<double>(profile.total().global_bytes()) / static_cast<double>(needed);
  std::cout << name(setup.matrix.array().dtype) << ", G = " << setup.group_size << ", " << rows
            << " rows: " << ratio << " of the traffic needed\n";
  EXPECT_LE(ratio, 1.2) << profile;
  EXPECT_EQ(profile.total().bank_conflicts, 0) << profile;
  EXPECT_EQ(profile.launches, rounds_first ? 2 : 1);
  EXPECT_EQ(profile.host_waits, 0);
}

void expect_lean(const Case& setup) {
  for (const int rows : {1, 4, 8, 16}) expect_lean(setup, rows, 16, 32);
  expect_lean(setup, 64, 64, 128);
}

TEST(GpuLinearCounts, Int4) { expect_lean(Case(DType::i32, kOutputs, kInputs, 128)); }

TEST(GpuLinearCounts, LargeListOfOtherWeights) {
  expect_lean(Case(DType::i32, kOutputs, kInputs, 64, DType::bf16).with_zeros());
  expect_lean(Case(DType::i32, kOutputs, kInputs, 32, DType::f32).with_zeros());
  expect_lean(Case(DType::i8, kOutputs, kInputs));
  expect_lean(Case(DType::bf16, kOutputs, kInputs));
}

TEST(GpuLinearCounts, PartsOfOneKindShareALaunch) {
  const Case part(DType::i32, 32, 128, 32);
  const GpuLayers layers({part, part, part});
  EXPECT_EQ(emulator::profile([&] { layers(Buffer(DType::f32, {1, 128})); }).launches, 1);
}

}  // namespace
}  // namespace tilewright::linear
