// The CPU's forward cases on an NPU, and the edges that only its kernel has.
#include "ascend/device.h"
#include "ops/rmsnorm/ascend/plan.h"
#include "ops/rmsnorm/case.h"
#include "support/mirror.h"

namespace tilewright::test {
namespace {

using norm::npu::kMaxHeldWidth;

void forward(const RmsNormInputs& in, const RmsNormOutputs& out, const RmsNormOptions& options = {},
             const Context& /*context*/ = {}) {
  Mirror on_npu;
  rmsnorm({on_npu(in.x), on_npu(in.residual), on_npu(in.weight), on_npu(in.gate)},
          {on_npu(out.y), on_npu(out.residual_out)}, options, npu_context());
  on_npu.fetch();
}

INSTANTIATE_TEST_SUITE_P(Npu, RmsNorm,
                         testing::Values(NormBackend{.name = "ascend",
                                                     .level = {},
                                                     .forward = forward,
                                                     .types = {DType::f16, DType::bf16},
                                                     .gates = false}),
                         testing::PrintToStringParamName());

// Of the lanes, of one call's repeats and strides, and of the rows that the buffer holds.
TEST_P(RmsNorm, SizesEitherSideOfTheBuffersEdges) {
  const std::initializer_list<Dims> shapes{{3, 63},
                                           {3, 64},
                                           {3, 65},
                                           {255, 1},
                                           {256, 2},
                                           {900, 9},
                                           {4, 2032},
                                           {4, 2033},
                                           {2, kMaxHeldWidth},
                                           {2, kMaxHeldWidth + 1},
                                           {1, 3 * kMaxHeldWidth + 5}};
  for (const Dims& shape : shapes) check(NormCase::draw(shape, DType::f16, true, DType::f16));
}

TEST_P(RmsNorm, WideRowsInEveryVariant) {
  for (const auto weight :
       std::initializer_list<std::optional<DType>>{{}, DType::f32, DType::bf16}) {
    for (const bool residual : {false, true}) {
      NormCase call = NormCase::draw({2, 2 * kMaxHeldWidth + 3}, DType::bf16, residual, weight);
      check(call);
      call.options = {0.25, 1, RmsNormRounding::llama};
      check(call);
    }
  }
}

TEST_P(RmsNorm, WideRowsInPlace) {
  NormCase call = NormCase::draw({3, 20001}, DType::f16, true, DType::f16);
  const NormCase::Results expected = check(call);
  forward(call.inputs(), {call.residual->tensor(), call.x.tensor()});
  EXPECT_EQ(call.residual->values(), expected.y.values());
  EXPECT_EQ(call.x.values(), expected.residual_out.values());
}

TEST_P(RmsNorm, LargeWorkloadsOfTheLab) {
  for (const Dims& shape : std::initializer_list<Dims>{{256, 1024}, {1997, 3037}, {90, 10000}}) {
    check(NormCase::draw(shape, DType::f16, true, DType::f16));
  }
}

TEST_P(RmsNorm, ViewsWithReversedBroadcastAndOverlappingRows) {
  std::mt19937 random(3);
  const Buffer memory = Buffer::normal(random, DType::bf16, {3, 4, 24});
  for (const int64_t stride : {24, 0, 5, -24}) {
    const ConstTensor x{
        memory.array().at(2, stride < 0 ? 3 : 0), DType::bf16, {3, 2, 4, 24}, {-96, 0, stride, 1}};
    Buffer on_cpu(DType::bf16, x.shape), on_npu = on_cpu;
    rmsnorm({x}, {on_cpu.tensor()});
    forward({x}, {on_npu.tensor()});
    EXPECT_TRUE(is_close(on_npu, on_cpu.values(), tolerance(DType::bf16))) << stride;
  }
}

TEST_P(RmsNorm, RefusesTheFormsThatItLacks) {
  const NormCase floats = NormCase::draw({3, 8}, DType::f32, true, {});
  EXPECT_TRUE(is_refused([&] { check(floats); },
                         "add_rmsnorm: x must be float16 or bfloat16 on Ascend, got float32"));
  const NormCase gated = NormCase::draw({3, 8}, DType::f16, false, {}, DType::f16);
  EXPECT_TRUE(is_refused([&] { check(gated); }, "rmsnorm: gate must be absent on Ascend"));
}

}  // namespace
}  // namespace tilewright::test
