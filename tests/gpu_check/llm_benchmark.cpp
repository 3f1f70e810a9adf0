
#include "core/stopwatch.h"
#include "gpu_check/benchmark.h"
#include "llm/random_model.h"

namespace tilewright::test {
namespace {

constexpr double kGiB = 1 << 30;
constexpr int64_t kLimit = int64_t{10} << 30;
constexpr double kMostSeconds = 5;

// One layer of each kind and a short head, which the CPU computes in f32 within seconds. The
// prompt is one chunk and then a lone token, as in decoding.
double error_of(ModelShape shape, int chunk) {
  shape.layers = shape.full_every = 2;
  shape.vocabulary = std::min(shape.vocabulary, 4096);
  const auto logits = [&](Device device) {
    return logits_of(RandomModel(shape, {device}), {1, chunk, 1 << 30}, {chunk + 1});
  };
  return distance(logits(kGpu), logits({}));
}

TEST_F(Benchmark, LanguageModel) {
  const ModelShape shape = emulated() ? kTinyGemma : kGemma12b;
  const int divisor = emulated() ? 250 : 1;
  gpu::Runtime& runtime = gpu::runtime();
  const size_t free_before = runtime.free_bytes();
  if (free_before < kLimit) GTEST_SKIP() << "the 12B's workload is for 10 GiB of free memory";

  const RandomModel made(shape, {kGpu});
  {
    // Cold, as the course times it: with the first allocations and the loading of kernels.
    const auto requests = reference_workload(shape.vocabulary, divisor);
    const Stopwatch watch;
    llm::Engine engine(made.model, reference_options(made, kLimit));
    run_all(engine, requests);
    const double elapsed = watch.seconds();
    const auto used = static_cast<double>(free_before - runtime.free_bytes());
    if (!emulated()) {
      note("The 12B's reference workload took " + std::to_string(elapsed) + " s and " +
           std::to_string(used / kGiB) + " GiB.");
    }
    mark("10 GiB over the memory of the 12B's reference workload", kLimit / used, 1);
    mark("an H100's 5 s over the time of that workload", kMostSeconds / elapsed, 1);
  }

  // Only now, since it loads the kernels. Its chunk takes the linears for many rows, and some
  // pages.
  ASSERT_LE(error_of(shape, emulated() ? 16 : 320), kLogitBound);

  // A step returns when its token is known, so the events around it time the host's part too.
  llm::Engine engine(made.model, reference_options(made, kLimit));
  engine.submit({random_prompt(250 / divisor, shape.vocabulary), 1000});
  engine.step();
  const auto step = [&] { EXPECT_EQ(engine.step().size(), 1); };
  const auto bytes = static_cast<double>(made.weight_bytes);
  const int64_t copied = std::min<int64_t>(made.weight_bytes, 1 << 30);  // fits beside the model
  const auto seconds =
      race("12B, one token after 250", {{"tilewright", step, 0, bytes}, device_copy(copied)});
  mark("the 12B's decoding over a copy's bandwidth",
       bytes / seconds[0] / (static_cast<double>(copied) / seconds[1]), 0.75);
}

}  // namespace
}  // namespace tilewright::test
