// What the emulator counts, at the benchmark's widths.
#include <iostream>

#include "core/check.h"
#include "support/buffer.h"
#include "support/emulator/emulator.h"
#include "support/mirror.h"
#include "tilewright/rmsnorm.h"

namespace tilewright::test {
namespace {

constexpr int kRows = 32;
constexpr std::array kWidths{128, 1024, 2048, 3037, 4096, 7168};

// Dense tensors of one width. Their values change no count.
struct Tensors {
  explicit Tensors(int width)
      : rows(5, Buffer(DType::f16, {kRows, width})), columns(2, Buffer(DType::f16, {width})) {
    for (Buffer& buffer : rows) row.push_back(on_gpu(buffer.tensor()));
    for (Buffer& buffer : columns) column.push_back(on_gpu(buffer.tensor()));
  }

  std::vector<Buffer> rows, columns;
  Mirror on_gpu;
  std::vector<Tensor> row, column;
};

// The tiling needs `tensors` passes over [rows, H], of which the weight's is one.
void expect_lean(const char* pass, int width, int tensors, double limit, const auto& call) {
  emulator::profile(call);  // the pool grows
  const emulator::Profile profile = emulator::profile(call);
  const double ratio =
      static_cast<double>(profile.total().global_bytes()) / (2.0 * tensors * kRows * width);
  std::cout << pass << ", H = " << width << ": " << ratio << " of the traffic needed\n";
  EXPECT_LE(ratio, limit) << profile;
  EXPECT_EQ(profile.total().bank_conflicts, 0) << profile;
  EXPECT_EQ(profile.allocations, 0);
  EXPECT_EQ(profile.host_waits, 0);
}

TEST(RmsNormCounts, Forward) {
  for (const int width : kWidths) {
    const Tensors t(width);
    expect_lean("add", width, 5, 1.2, [&] {
      rmsnorm({t.row[0], t.row[1], t.column[0]}, {t.row[2], t.row[3]}, {}, gpu_context());
    });
    expect_lean("gated", width, 4, 1.2, [&] {
      rmsnorm({t.row[0], {}, t.column[0], t.row[1]}, {t.row[2]}, {}, gpu_context());
    });
  }
}

// Aligned rows that a team holds whole.
TEST(RmsNormCounts, Backward) {
  for (const int width : {128, 1024, 2048, 4096}) {
    const Tensors t(width);
    expect_lean("backward", width, 6, 1.2, [&] {
      rmsnorm_backward({{t.row[0], t.row[1], t.column[0]}, t.row[2], t.row[3]},
                       {t.row[4], t.column[1]}, {}, gpu_context());
    });
  }
}

TEST(RmsNormCounts, ExhaustedMemoryIsRefusedBeforeAnyLaunch) {
  const Tensors t(4096);
  const auto call = [&] {
    rmsnorm_backward({{t.row[0], {}, t.column[0]}, t.row[1]}, {t.row[2], t.column[1]}, {},
                     gpu_context());
  };
  gpu::runtime().synchronize(gpu_context().stream);
  gpu::runtime().trim_pool();
  {
    const emulator::Machine full({.memory_bytes = emulator::memory_in_use() + 1024});
    const auto refused = [&] { EXPECT_TRUE(is_refused(call, "allocate device memory")); };
    EXPECT_EQ(emulator::profile(refused).launches, 0);
  }
  EXPECT_EQ(emulator::profile(call).launches, 2);
}

}  // namespace
}  // namespace tilewright::test
