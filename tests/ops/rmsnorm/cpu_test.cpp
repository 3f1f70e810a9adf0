#include "core/dispatch.h"
#include "ops/rmsnorm/case.h"
#include "ops/rmsnorm/cpu/stages.h"
#include "support/levels.h"

namespace tilewright::test {
namespace {

NormBackend backend_at(Isa level) { return {level_label({level, 0}), level}; }

std::vector<NormBackend> backends() {
  std::vector<NormBackend> all(test::kBf16Levels.size());
  std::ranges::transform(test::kBf16Levels, all.begin(), backend_at);
  return all;
}

INSTANTIATE_TEST_SUITE_P(Level, RmsNorm, testing::ValuesIn(backends()),
                         testing::PrintToStringParamName());

class RmsNormStage : public OnLevel {};

// The stage alone, as another driver would call it. Rows start at every offset from a cache line.
TEST_P(RmsNormStage, BypassingTheCacheGivesTheSameBits) {
  const auto& stages = table_for_bf16<norm::ForwardStages>(GetParam());
  for (const DType dtype : kFloatTypes) {
    for (const int width : {6, 100}) {
      const NormCase call = NormCase::draw({50, width}, dtype, true, {});
      NormCase::Results got{{dtype, {50, width}, 3}, {dtype, {50, width}, 4}};
      const auto rows = [](const Buffer& buffer) {
        return norm::MutableRows{const_cast<std::byte*>(buffer.array().data),
                                 buffer.array().byte_stride(0)};
      };
      const auto input = [&](const Buffer& buffer) {
        return norm::Rows{rows(buffer).data, rows(buffer).stride};
      };
      std::vector<float> ones(width, 1), scratch(norm::forward_scratch_floats(width));
      stages.normalize(
          {.width = width,
           .eps = 1e-6F,
           .factors = ones.data(),
           .dtype = dtype,
           .bypass_cache = true},
          {50, input(call.x), rows(got.y), input(*call.residual), rows(got.residual_out)},
          scratch.data());
      EXPECT_TRUE(got == call.run(backend_at(GetParam()))) << name(dtype) << ", H = " << width;
    }
  }
}

TILEWRIGHT_TEST_ON(test::kBf16Levels, RmsNormStage);

}  // namespace
}  // namespace tilewright::test
