#include "ascend/benchmark.h"
#include "support/mirror.h"
#include "tilewright/rmsnorm.h"

namespace tilewright::test {
namespace {

// The HPC101 lab's five. It scores the first, and gives full marks at this time on a 910B4.
const std::vector<Dims> kFullShapes{{256, 1024}, {1, 4096}, {32, 4096}, {1997, 3037}, {2048, 4096}};
constexpr double kTargetSeconds = 3.5e-6;
const std::vector<Dims> kTinyShapes{{9, 37}};
// Enough to hide the cost of two events, and few enough to be queued before the first starts.
constexpr int kNormCalls = 50;

TEST_F(NpuBenchmark, AddRmsNorm) {
  std::mt19937 random(1);
  std::vector<double> seconds;
  for (const Dims& shape : is_card() ? kFullShapes : kTinyShapes) {
    const Buffer x = Buffer::normal(random, DType::f16, shape),
                 residual = Buffer::normal(random, DType::f16, shape);
    const Buffer weight = Buffer::normal(random, DType::f16, {shape[1]});
    Buffer y(DType::f16, shape), sum = y, cpu_y = y, cpu_sum = y;
    Mirror on_npu;
    const RmsNormInputs in{on_npu(x), on_npu(residual), on_npu(weight)};
    const RmsNormOutputs out{on_npu(y.tensor()), on_npu(sum.tensor())};
    const auto run = [&] { rmsnorm(in, out, {}, npu_context()); };
    run();
    on_npu.fetch();
    rmsnorm({x, residual, weight}, {cpu_y.tensor(), cpu_sum.tensor()});
    EXPECT_TRUE(is_close(y, cpu_y.values(), tolerance(DType::f16)));
    EXPECT_TRUE(sum == cpu_sum);

    const std::string label =
        "float16, " + std::to_string(shape[0]) + " × " + std::to_string(shape[1]);
    const double bytes = 4.0 * y.size() * size_of(DType::f16);
    seconds.push_back(race(label, {{"tilewright", run, 0, bytes}}, kNormCalls).front());
  }
  report().mark("3.5 µs over the time of add + RMSNorm at 256 × 1024",
                kTargetSeconds / seconds.front(), 1);
  report().note(
      "A time includes the gap between two kernels, which a profiler's kernel time leaves out.");
}

}  // namespace
}  // namespace tilewright::test
