// The CPU's cases on a GPU, and the edges that only its kernels have.
#include "ops/rmsnorm/case.h"
#include "support/mirror.h"

namespace tilewright::test {
namespace {

RmsNormInputs mirrored(Mirror& on_gpu, const RmsNormInputs& in) {
  return {on_gpu(in.x), on_gpu(in.residual), on_gpu(in.weight), on_gpu(in.gate)};
}

void forward(const RmsNormInputs& in, const RmsNormOutputs& out, const RmsNormOptions& options,
             const Context& /*context*/) {
  Mirror on_gpu;
  rmsnorm(mirrored(on_gpu, in), {on_gpu(out.y), on_gpu(out.residual_out)}, options, gpu_context());
  on_gpu.fetch();
}

void backward(const RmsNormBackwardInputs& in, const RmsNormGradients& d,
              const RmsNormOptions& options, const Context& /*context*/) {
  Mirror on_gpu;
  rmsnorm_backward({mirrored(on_gpu, in.forward), on_gpu(in.dy), on_gpu(in.dresidual_out)},
                   {on_gpu(d.dx), on_gpu(d.dweight), on_gpu(d.dgate)}, options, gpu_context());
  on_gpu.fetch();
}

INSTANTIATE_TEST_SUITE_P(Gpu, RmsNorm, testing::Values(NormBackend{"cuda", {}, forward, backward}),
                         testing::PrintToStringParamName());

// Of a team of lanes, of a block, and of the longest rows that the two passes hold.
const std::vector<Dims> kEdges{{17, 8},  {17, 128}, {9, 136},  {5, 256},   {5, 264},  {5, 512},
                               {3, 520}, {9, 4096}, {9, 4104}, {2, 16384}, {2, 16392}};

TEST_P(RmsNorm, AlignedRowsHaveTheBitsOfUnalignedOnes) {
  const auto compare = [](const NormCase& call) {
    const NormCase::Results aligned = check(call.aligned()), other = call.run(GetParam());
    EXPECT_EQ(aligned.y.values(), other.y.values());
  };
  for (const DType dtype : kFloatTypes) {
    for (const Dims& shape : kEdges) compare(NormCase::draw(shape, dtype, true, dtype));
    for (const DType other : kFloatTypes) {
      NormCase call = NormCase::draw({3, 1000}, dtype, false, other, other);
      call.options = {0.25, 1, RmsNormRounding::llama};
      compare(call);
    }
  }
}

TEST_P(RmsNorm, RowsOfSeveralSpansInPlace) {
  for (const int width : {40000, 40001}) {
    NormCase call = NormCase::draw({2, width}, DType::bf16, true, DType::bf16).aligned();
    const NormCase::Results expected = check(call);
    forward(call.inputs(), {call.x.tensor(), call.residual->tensor()}, {}, {});
    EXPECT_EQ(call.x.values(), expected.y.values());
    EXPECT_EQ(call.residual->values(), expected.residual_out.values());
  }
}

TEST_P(RmsNorm, BackwardAtTheEdgesOfTeams) {
  for (const Dims& shape : kEdges) {
    check_backward(NormCase::draw(shape, DType::f32, true, DType::f32).aligned());
  }
  for (const DType dtype : kFloatTypes) {
    for (const DType other : kFloatTypes) {
      check_backward(NormCase::draw({9, 264}, dtype, false, other, other).aligned());
    }
  }
  check_backward(NormCase::draw({9, 4099}, DType::f16, false, DType::f32, DType::f16));
}

// 257 parts are one more than a launch adds up.
TEST_P(RmsNorm, BackwardAddsPartsInTwoSteps) {
  check_backward(NormCase::draw({2049, 5}, DType::f32, false, DType::f32));
}

TEST_P(RmsNorm, ViewsWithReversedAndBroadcastAxes) {
  std::mt19937 random(3);
  const Buffer memory = Buffer::normal(random, DType::f32, {3, 4, 24});
  const ConstTensor x{memory.array().at(2), DType::f32, {3, 2, 1, 4, 24}, {-96, 0, 7, 24, 1}};
  Buffer on_cpu(DType::f32, x.shape), on_gpu = on_cpu;
  rmsnorm({x}, {on_cpu.tensor()});
  forward({x}, {on_gpu.tensor()}, {}, {});
  EXPECT_TRUE(is_close(on_gpu, on_cpu.values(), 1e-6));
}

TEST_P(RmsNorm, RefusesMixedDevicesAndGoesOn) {
  const NormCase call = NormCase::draw({3, 8}, DType::f32, false, DType::f32);
  Buffer y(DType::f32, {3, 8});
  Mirror on_gpu;
  const auto run = [&] {
    rmsnorm({.x = on_gpu(call.x), .weight = call.weight}, {on_gpu(y.tensor())}, {}, gpu_context());
  };
  EXPECT_TRUE(is_refused(run, "rmsnorm: weight must be on cuda:0, as x is, got the CPU"));
  check(call);
}

}  // namespace
}  // namespace tilewright::test
