// The sizes by which a quantiser plans, against what the emulator sees it take.
#include "gpu/library.h"
#include "llm/gptq_case.h"
#include "support/emulator/emulator.h"

namespace tilewright::gptq {
namespace {

TEST(GptqMemory, ThePlannedBytesAreEnoughAndNearlyNeeded) {
  constexpr int kOutputs = 128, kInputs = 136, kTokens = 8;
  const Layer layer(kOutputs, kInputs, kTokens);
  const Method method{8, false, true, false, 0.01, DType::bf16};
  const int64_t planned = Zeros::bytes(kTokens + 1, kInputs) + Hessian::bytes(kInputs) +
                          Factor::device_bytes(kInputs) +
                          device_scratch_bytes(kOutputs, kInputs, 8, DType::bf16);
  const auto run_within = [&](int64_t bytes) {
    gpu::runtime().trim_pool();
    const emulator::Machine machine({.memory_bytes = emulator::memory_in_use() + bytes});
    const Factor factor = layer.factor(method, kOnGpu);
    const Hessian other(kInputs, kOnGpu.device);  // of a linear whose turn is to come
    layer.round(method, &factor, kOnGpu);
  };
  EXPECT_NO_THROW(run_within(planned));
  EXPECT_TRUE(test::is_refused([&] { run_within(planned - (64 << 10)); }, "memory"));
}

}  // namespace
}  // namespace tilewright::gptq
