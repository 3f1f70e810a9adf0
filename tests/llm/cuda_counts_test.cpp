// What a model asks of a GPU: waits, launches and memory.
#include <gtest/gtest.h>

#include "gpu/library.h"
#include "llm/random_model.h"
#include "support/emulator/emulator.h"
#include "tilewright/error.h"

namespace tilewright::test {
namespace {

constexpr Device kGpu{Device::Kind::cuda, 0};

emulator::Profile decode_step(const ModelOptions& options) {
  const RandomModel made(kTinyGemma, options);
  llm::Engine engine(made.model, {2, 16, 1 << 24});
  for (const int length : {2, 3}) engine.submit({random_prompt(length, kTinyGemma.vocabulary), 9});
  for (int step = 0; step < 2; ++step) engine.step();
  return emulator::profile([&] { EXPECT_EQ(engine.step().size(), 2); });
}

TEST(Counts, ADecodeStepWaitsOnceAndAllocatesNothing) {
  const emulator::Profile profile = decode_step({kGpu});
  EXPECT_EQ(profile.host_waits, 1);
  EXPECT_EQ(profile.allocations, 0);
  EXPECT_LE(profile.launches, 12 * kTinyGemma.layers + 4);
  EXPECT_EQ(profile.in("passes.cu").bank_conflicts, 0) << profile;
}

TEST(Counts, AStreamedLayerWaitsOnlyForItsPinnedBuffer) {
  EXPECT_EQ(decode_step({kGpu, 3}).host_waits, 1 + 3);
}

TEST(Devices, TheSecondGpuServesAlone) {
  const size_t before = emulator::memory_in_use();
  const RandomModel first(kTinyGemma), second(kTinyGemma, {{Device::Kind::cuda, 1}, 3});
  EXPECT_EQ(emulator::memory_in_use(), before);
  const llm::EngineOptions options{1, 16, 1 << 24};
  EXPECT_LE(distance(logits_of(second, options, {3}), logits_of(first, options, {3})), kLogitBound);
}

TEST(Memory, RequestsWorkAgainAfterAnotherProgramHasTakenIt) {
  const RandomModel made(kTinyGemma, {kGpu});
  llm::Engine engine(made.model, {1, 16, 1 << 24});
  for (const llm::Token token : {1, 2, 3}) run_all(engine, {{{token, token}, 1}});
  gpu::runtime().trim_pool();
  const emulator::Machine crowded({.memory_bytes = emulator::memory_in_use()});
  engine.submit({{4, 4}, 1});
  EXPECT_THROW(engine.step(), Error);
  EXPECT_EQ(engine.step().size(), 1);
}

// The engine schedules and every operator plans and borrows, but no kernel runs.
TEST(Memory, TheReferenceWorkloadOfThe12bFitsIn10GiB) {
  constexpr int64_t kLimit = int64_t{10} << 30;
  const emulator::Machine machine(
      {.multiprocessors = 132, .memory_bytes = kLimit, .computes = false});
  const size_t before = emulator::memory_in_use();
  {
    const RandomModel made(kGemma12b, {.device = kGpu, .has_weights = false});
    llm::Engine engine(made.model, reference_options(made, kLimit));
    const auto requests = reference_workload(kGemma12b.vocabulary);
    const auto answers = run_all(engine, requests);
    for (size_t i = 0; i < requests.size(); ++i)
      EXPECT_EQ(std::ssize(answers[i]), requests[i].max_new_tokens);
    EXPECT_EQ(engine.statistics().computed_tokens, 10'500 + 320 - 10);  // none twice
    // The published 5.234 GiB of INT4 linears, and 1.875 GiB of head.
    EXPECT_NEAR(static_cast<double>(made.weight_bytes) / (1 << 30), 7.109, 0.001);
    // The pool keeps its high-water mark.
    const auto peak = static_cast<int64_t>(emulator::memory_in_use() - before);
    EXPECT_GE(peak, made.weight_bytes + engine.statistics().peak_cache_bytes);
    EXPECT_LE(peak, kLimit);
    RecordProperty("peak_bytes", std::to_string(peak));
  }
  EXPECT_LE(emulator::memory_in_use(), before);
}

}  // namespace
}  // namespace tilewright::test
