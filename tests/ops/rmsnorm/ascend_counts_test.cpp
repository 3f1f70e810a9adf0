// What the model counts for the norm, with each technique on and off.
#include <iostream>

#include "ascend/device.h"
#include "ops/rmsnorm/ascend/driver.h"
#include "ops/rmsnorm/case.h"
#include "support/ascend/model.h"
#include "support/mirror.h"

namespace tilewright::test {
namespace {

namespace model = AscendC::model;
using norm::npu::kMaxHeldWidth, norm::npu::Techniques;

// A call in f16, whose result is checked too. Bytes are in passes over their tensor.
struct Counted {
  Counted(int64_t rows, int64_t width, const Techniques& techniques = {}) {
    const NormCase call = NormCase::draw({rows, width}, DType::f16, true, DType::f16);
    NormCase::Results got{{DType::f16, {rows, width}}, {DType::f16, {rows, width}}};
    Mirror on_npu;
    const Checker check = Checker("op").beside("x", on_npu(call.x), Accelerators::cuda_and_ascend);
    const auto input = [&](const Buffer& host) {
      return check.input_shaped("in", on_npu(host), kFloats, host.shape());
    };
    const norm::Problem problem{input(call.x), input(*call.residual), input(*call.weight), {}, {}};
    const auto output = [&](Buffer& host) {
      return check.output_like("out", on_npu(host.tensor()), problem.x);
    };
    const norm::Outputs out{output(got.y), output(got.residual_out)};
    profile = model::profile(
        [&] { norm::npu::run_forward(check, problem, out, npu_context(), techniques); });
    on_npu.fetch();
    call.expect_right(got);

    const double bytes = 2.0 * rows * width;
    passes = {profile.traffic(problem.x.data).read / bytes,
              profile.traffic(problem.residual->data).read / bytes,
              profile.traffic(out.y.data).written / bytes,
              profile.traffic(out.residual_out->data).written / bytes};
    weight_passes = profile.traffic(problem.weight->data).read / (2.0 * width);
    all = model::Profile::total(profile.vectors);
    for (const model::Counters& core : profile.vectors)
      core_rows.push_back(core.bytes[PIPE_MTE3] / (4 * width));
  }

  int cores() const { return static_cast<int>(core_rows.size()); }
  int64_t copies() const { return all.calls[PIPE_MTE2] + all.calls[PIPE_MTE3]; }
  int64_t spread() const { return std::ranges::max(core_rows) - std::ranges::min(core_rows); }

  // A row of the table in docs/ascend.md.
  void print(const char* label) const {
    std::cout << "| " << label << " | " << all.bytes[PIPE_MTE2] << " | " << all.bytes[PIPE_MTE3]
              << " | " << copies() << " | " << all.events << " | " << all.scalar_waits << " | "
              << all.full_barriers << " | " << std::ranges::min(core_rows) << " to "
              << std::ranges::max(core_rows) << " |\n";
  }

  model::Profile profile;
  model::Counters all;
  std::vector<double> passes;  // x, residual, y and residual_out
  double weight_passes;
  std::vector<int64_t> core_rows;
};

void expect_lean(int64_t rows, int64_t width) {
  SCOPED_TRACE(testing::Message() << rows << " x " << width);
  const Counted counted(rows, width);
  const double reads = width > kMaxHeldWidth ? 2 : 1;
  EXPECT_EQ(counted.passes, std::vector<double>({reads, reads, 1, 1}));
  EXPECT_EQ(counted.weight_passes, counted.cores());
  EXPECT_EQ(counted.all.full_barriers, counted.cores());  // the last line of the kernel
  EXPECT_LE(counted.spread(), 1);
  EXPECT_EQ(counted.profile.launches, 1);
  EXPECT_EQ(counted.profile.scratch_bytes, 0);
  EXPECT_EQ(counted.profile.host_waits, 0);
}

// Two groups, so that a core has several tiles at small sizes.
TEST(RmsNormCounts, EachByteMovesOnceUnlessARowExceedsTheBuffer) {
  const model::Groups groups(2);
  expect_lean(1, 4096);
  expect_lean(101, 1024);
  expect_lean(1203, 37);
  expect_lean(13, kMaxHeldWidth);
  expect_lean(13, kMaxHeldWidth + 1);
}

TEST(RmsNormCounts, TheLabsShapeIsOneTileOnEachOf32Cores) {
  const Counted counted(256, 1024);
  EXPECT_EQ(counted.core_rows, std::vector<int64_t>(32, 8));
  EXPECT_EQ(counted.copies(), 32 * 5);
  EXPECT_EQ(counted.all.scalar_waits, 32);
}

void expect_each_technique_saves(int64_t rows, int64_t width) {
  const auto counted = [&](const char* label, const Techniques& techniques) {
    Counted result(rows, width, techniques);
    result.print(label);
    return result;
  };
  const Counted on = counted("none", {});
  const int64_t tiles = on.all.scalar_waits;
  EXPECT_EQ(on.copies(), 4 * tiles + on.cores());
  EXPECT_EQ(counted("several rows a copy", {.several_rows = false}).copies(),
            4 * rows + on.cores());
  EXPECT_LE(3 * tiles, rows);
  EXPECT_EQ(counted("two slots with events", {.overlap = false}).all.full_barriers,
            on.all.full_barriers + tiles);
  EXPECT_EQ(counted("the weight loaded once", {.keep_weight = false}).weight_passes, tiles);
  EXPECT_GT(tiles, on.weight_passes);
  EXPECT_EQ(counted("rows held in the buffer", {.hold_rows = false}).passes,
            std::vector<double>({2, 2, 1, 1}));
  EXPECT_GT(counted("balanced rows", {.balance = false}).spread(), on.spread());
}

TEST(RmsNormCounts, EachTechniqueSaves) {
  const model::Groups groups(2);
  expect_each_technique_saves(101, 1024);
}

TEST(RmsNormCounts, LargeTableOfTechniques) { expect_each_technique_saves(1997, 1024); }

TEST(RmsNormCounts, LargeWideBatchesLoadTheWeightForEach256Rows) {
  const model::Groups groups(1);
  EXPECT_EQ(Counted(2 * 256 + 1, kMaxHeldWidth + 1).weight_passes, 3);
}

// Not on a card, where a foreign stream may crash ACL itself.
TEST(RmsNormCounts, ALaunchThatAclRefusesIsAnError) {
  const Buffer x(DType::f16, {1, 16});
  Buffer y(DType::f16, {1, 16});
  Mirror on_npu;
  int not_a_stream = 0;
  EXPECT_TRUE(is_refused(
      [&] { rmsnorm({.x = on_npu(x)}, {.y = on_npu(y.tensor())}, {}, {.stream = &not_a_stream}); },
      "rmsnorm: a kernel's launch failed with ACL error 100000"));
}

}  // namespace
}  // namespace tilewright::test
