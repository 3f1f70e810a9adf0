// GPTQ on a GPU: the CPU's cases, and the CPU's results.
#include <cmath>
#include <functional>
#include <numeric>

#include "llm/gptq/cuda/entries.h"
#include "llm/gptq_case.h"

namespace tilewright::gptq {
namespace {

using test::Buffer;

INSTANTIATE_TEST_SUITE_P(Device, Gptq, testing::Values(kOnGpu), testing::PrintToStringParamName());

// Sums in another order may turn a tie, which changes the rest of that row. So most codes agree,
// and the errors nearly do.
void expect_as_on_cpu(const Layer& layer, const Method& method) {
  SCOPED_TRACE(testing::Message() << "K = " << layer.inputs() << ", G = " << method.group_size);
  const auto ours = layer.corrected(method, kOnGpu), theirs = layer.corrected(method, {});
  const auto is_same = [](double a, double b) { return std::abs(a - b) < 1e-3 ? 1.0 : 0.0; };
  const double same =
      std::inner_product(ours.begin(), ours.end(), theirs.begin(), 0.0, std::plus(), is_same);
  EXPECT_GE(same, 0.9 * static_cast<double>(ours.size()));
  EXPECT_NEAR(layer.error(ours) / layer.error(theirs), 1, 0.02);
}

TEST(GptqOnCuda, NearestHasTheCpusBits) {
  std::mt19937 random(1);
  for (const DType dtype : test::kFloatTypes) {
    for (const auto& [inputs, group] : {std::pair{1, 1}, {15, 5}, {66, 33}, {256, 128}}) {
      Layer layer(Buffer::normal(random, dtype, {5, inputs}, 1, /*gap=*/group % 2), {});
      for (int j = 0; j < group; ++j) layer.w.set(j, 0);
      for (const bool symmetric : {true, false}) {
        const Method method{
            .group_size = group, .symmetric = symmetric, .scale_type = dtype, .gap = inputs % 2};
        EXPECT_EQ(layer.nearest(method, kOnGpu), layer.nearest(method, {})) << inputs;
      }
    }
  }
}

TEST(GptqOnCuda, CorrectsAsTheCpuDoes) {
  const Layer layer(9, 132, 160);  // two blocks, of which one is short
  for (const Method& method : {Method{12}, {66, false, false, true}, {44, false, true, true}})
    expect_as_on_cpu(layer, method);
}

TEST(GptqOnCuda, LargeSizesAroundEachEdge) {
  for (const int inputs : {31, 32, 33, 127, 128, 129, 257}) {
    const Layer layer(17, inputs, inputs + 20);
    expect_as_on_cpu(layer, {inputs, true, true, true});
    if (inputs <= kMaxCudaBlock) expect_as_on_cpu(layer, {inputs, false, false, true});
  }
}

TEST(GptqOnCuda, LargeMatricesGoInSlabs) {
  expect_as_on_cpu(Layer(kSlabRows + 3, 12, 20), {.group_size = 4, .symmetric = false, .gap = 1});
}

TEST(GptqOnCuda, NoRowsAreNoWork) { EXPECT_TRUE(Layer(0, 16, 20).corrected({8}, kOnGpu).empty()); }

TEST(GptqOnCuda, RefusesAnotherDevicesFactorAndAnAbsentDevice) {
  const Layer layer(3, 16, 20);
  const Factor on_cpu = layer.factor({8}, {}), on_gpu = layer.factor({8}, kOnGpu);
  EXPECT_TRUE(test::is_refused([&] { layer.round({8}, &on_cpu, kOnGpu); }, "must be on cuda:0"));
  EXPECT_TRUE(test::is_refused([&] { layer.round({8}, &on_gpu, {}); }, "factor must be on"));
  EXPECT_TRUE(test::is_refused([] { Hessian(8, {Device::Kind::cuda, 99}); }, "got cuda:99"));
}

}  // namespace
}  // namespace tilewright::gptq
