// The stages' own accuracy, which a whole call's tolerance would hide.
#include <cmath>
#include <limits>

#include "ops/hstu/case.h"
#include "ops/hstu/cpu/backend.h"
#include "simd/denormals.h"
#include "support/levels.h"

namespace tilewright::hstu {
namespace {

class HstuStages : public test::OnLevel {
 protected:
  static std::vector<float> silu(std::vector<float> x) {
    [[maybe_unused]] const simd::FlushToZero flush;
    const matrix::BlockC row{x.data(), 0};
    Backend(DType::f32, GetParam())
        .stages.activate(DType::f32, {row, 1, static_cast<int>(x.size()), {}}, 1, row.as_a());
    return x;
  }
};

TEST_P(HstuStages, SiluIsAccurateRelativelyInBothTails) {
  std::vector<float> x(4096);
  for (size_t i = 0; i < x.size(); ++i) x[i] = (static_cast<float>(i) - 2048) * 0.0391F;
  const auto y = silu(x);
  for (size_t i = 0; i < x.size(); ++i) {
    const double exact = x[i] / (1 + std::exp(-double{x[i]}));
    // Rounding x log2(e) costs about |x| units in the last place.
    ASSERT_NEAR(y[i], exact, (4 + std::fabs(x[i])) * 0x1p-23 * std::fabs(exact)) << x[i];
  }
}

TEST_P(HstuStages, SiluSaturatesAndKeepsNan) {
  std::vector<float> x{1e3F, 3e38F, HUGE_VALF, -1e3F, -3e38F, NAN};
  x.resize(16);
  const auto y = silu(x);
  for (const int i : {0, 1, 2}) EXPECT_EQ(y[i], x[i]);
  for (const int i : {3, 4}) EXPECT_EQ(y[i], 0);
  EXPECT_TRUE(std::isnan(y[5]));
}

// With q = 0, ts_w[b] = 64 + b and one key whose v is 1, the output is 64 + the bucket.
TEST_P(HstuStages, TimeBucketsAreExactAtEveryEdge) {
  constexpr int64_t kStart = std::numeric_limits<int64_t>::min() + 12345;
  std::vector<int64_t> times, buckets;
  for (int edge = 0; edge < 148; ++edge) {
    const auto at = static_cast<uint64_t>(std::exp(0.301 * edge));
    for (const uint64_t gap : {at - 1, at, at + 1, at + at / 3000000, at - at / 3000000}) {
      const auto later = static_cast<int64_t>(gap + kStart);
      times.insert(times.end(), {edge % 2 == 0 ? kStart : later, edge % 2 == 0 ? later : kStart});
      buckets.push_back(
          static_cast<int64_t>(std::log(std::max(static_cast<double>(gap), 1.0)) / 0.301));
    }
  }
  const int64_t batch = std::ssize(buckets);
  test::HstuCase call({std::vector<int64_t>(batch, 1), 1, 1}, DType::f32);
  call.options.max_seq_len = 2;
  call.options.scaling_seqlen = 1;
  call.tensors.erase("dout");
  call.add_time_bias(155, 1);
  std::ranges::copy(times, static_cast<int64_t*>(call.tensors["timestamps"].tensor().data));
  for (int64_t b = 0; b < batch; ++b) call.tensors["q"].set(b, 0), call.tensors["v"].set(b, 1);
  for (int b = 0; b <= 155; ++b) call.tensors["ts_w"].set(b, 64 + b);
  call.tensors["pos_w"].set(1, 0);
  const test::Buffer out = call.run(context())["out"];
  for (int64_t b = 0; b < batch; ++b) ASSERT_EQ(out[b], 64 + buckets[b]) << "near edge " << b / 5;
}

TILEWRIGHT_TEST_ON(test::kFloatLevels, HstuStages);

}  // namespace
}  // namespace tilewright::hstu
