// The layer's kernels against its FP64 formula.
#include <cmath>

#include "ops/int4_linear/on_gpu.h"

namespace tilewright::linear {
namespace {

// Once the reference has the kernels' roundings to bf16, only sums in f32 are left. Tensor cores
// truncate theirs.
constexpr double kLimit = 1e-5;

Buffer in_bf16(const Buffer& values) {
  return Buffer::of(DType::bf16, values.shape(), values.values());
}

void check_together(std::vector<Case> cases, int rows, int gap = 0) {
  SCOPED_TRACE(testing::Message() << name(cases[0].matrix.array().dtype)
                                  << ", K = " << cases[0].inputs << ", G = " << cases[0].group_size
                                  << ", " << rows << " rows");
  const GpuLayers layers(cases);
  const Buffer x = Buffer::normal(cases[0].random, DType::f32, {rows, cases[0].inputs}, 1, gap);
  std::vector<double> expected(size_t{1} * rows * layers.outputs);
  for (int64_t column = 0; Case& setup : cases) {
    if (!setup.scales) setup.matrix = in_bf16(setup.matrix);
    const std::vector<double> part = setup.expected(in_bf16(x));
    const int64_t n = setup.matrix.shape()[0];
    for (int64_t i = 0; i < rows * n; ++i)
      expected[i / n * layers.outputs + column + i % n] = part[i];
    column += n;
  }
  const Buffer y = layers(x, gap);
  EXPECT_TRUE(is_close(y, expected, kLimit));
  EXPECT_TRUE(Buffer::of(DType::f32, y.shape(), y.values(), gap) == y) << "a gap was written";
}

void check_layer(const Case& setup, int rows) {
  check_together({setup}, rows, 3);
  check_together({setup}, 1);
}

TEST(GpuLinear, Int4GroupsOfEverySize) { int4_groups_of_every_size(check_layer); }
TEST(GpuLinear, Int4GroupsInAnyOrder) { int4_groups_in_any_order(check_layer); }
TEST(GpuLinear, Int8AndFloatWeights) { int8_and_float_weights(check_layer); }

// One for each way to expand codes, with `tiles` to a band and the last one short.
std::vector<Case> every_kind(int outputs, int tiles) {
  return {Case(DType::i32, outputs, 128 * tiles - 28, 32, DType::f32).with_zeros(),
          Case(DType::i32, outputs, 128 * tiles - 28, 64, DType::bf16).with_bias(),
          Case(DType::i32, outputs, 128 * tiles - 28, 256).with_zeros(),
          Case(DType::i8, outputs, 64 * tiles - 28), Case(DType::bf16, outputs, 32 * tiles - 28)};
}

TEST(GpuLinear, RowsEitherSideOfEachKernel) {
  for (const Case& setup : every_kind(36, 2)) {
    for (const int rows : {4, 5, 8, 9, 33}) check_together({setup}, rows);
  }
}

TEST(GpuLinear, RingsWrap) {
  for (const Case& setup : every_kind(3, 43)) {
    for (const int rows : {2, 7, 12}) check_together({setup}, rows);
  }
}

// Enough blocks for the kernel of many rows on whichever GPU this is.
TEST(GpuLinear, ManyRowsWhoseStagesWrap) {
  const int outputs = 32 * gpu::runtime().devices().front().multiprocessors + 5;
  for (const Case& setup : every_kind(outputs, 4)) check_together({setup}, 75);
  check_together({Case(DType::i32, outputs, 200, 50).with_groups().with_zeros()}, 65, 1);
}

TEST(GpuLinear, PartsLieSideBySide) {
  const auto int4 = [](int outputs) { return Case(DType::i32, outputs, 128, 32); };
  const std::vector<Case> parts{int4(64),
                                int4(3).with_bias(),
                                int4(33),
                                int4(8),
                                int4(5),
                                int4(7).with_groups(),
                                int4(9),
                                int4(2).with_zeros(),
                                Case(DType::f32, 6, 128)};
  for (const int rows : {1, 10, 70}) check_together(parts, rows);
}

TEST(GpuLinear, UnusualRowsKeepToThemselves) {
  for (Case setup : every_kind(5, 1)) {
    const GpuLayers layer({setup});
    for (const int rows : {3, 10}) {
      Buffer x = Buffer::normal(setup.random, DType::f32, {rows, setup.inputs});
      const Buffer usual = layer(x);
      x.set(setup.inputs - 1, NAN);
      x.set(setup.inputs, -INFINITY);
      const Buffer y = layer(x);
      for (int i = 0; i < 10; ++i) EXPECT_FALSE(std::isfinite(y[i])) << i;
      for (int i = 10; i < y.size(); ++i) EXPECT_EQ(y[i], usual[i]) << i;
    }
  }
}

TEST(GpuLinear, EveryInt8CodeIsExact) {
  Case setup(DType::i8, 256, 1);
  for (int n = 0; n < 256; ++n) setup.matrix.set(n, n - 128), setup.scales->set(n, 1);
  const Buffer one = Buffer::of(DType::f32, {1, 1}, std::array{1.0});
  EXPECT_EQ(GpuLayers({setup})(one).values(), setup.matrix.values());
}

TEST(GpuLinear, WeightsStayAsNarrowAsTheyCame) {
  constexpr int kN = 3840, kK = 15360;
  constexpr int64_t kWeights = int64_t{kN} * kK;
  for (const int group : {32, 64, 128}) {
    EXPECT_EQ(packed_bytes({DType::i32, kN, kK, group, DType::bf16}),
              kWeights / 2 + 2 * kWeights / group);
  }
  EXPECT_EQ(packed_bytes({DType::bf16, kN, kK}), 2 * kWeights);

  Case shuffled = Case(DType::i32, 4, 256, 64).with_groups();
  for (int k = 0; k < 256; ++k) shuffled.groups->set(k, k % 4);
  EXPECT_EQ(format_of(validate(shuffled.weights())).ordered_depth, 256);
}

TEST(GpuLinear, PackingWritesEveryByteAlikeOnAnyThreads) {
  const Case setup = Case(DType::i32, 999, 1001, 100).with_groups().with_zeros().with_bias();
  const Problem problem = validate(setup.weights());
  std::vector<std::byte> first(packed_bytes(format_of(problem))),
      second(first.size(), std::byte{7});
  pack(problem, first.data(), {1});
  pack(problem, second.data(), {3});
  EXPECT_TRUE(first == second);
}

TEST(GpuLinear, BadCallsAreRefused) {
  GpuLayers layers({Case(DType::bf16, 4, 8), Case(DType::bf16, 4, 12)});
  const auto call = [&] { layers(Buffer(DType::f32, {1, 8})); };
  EXPECT_TRUE(test::is_refused(call, "parts must all have 8 inputs, got 12"));
  layers.parts[0].blob += 4;
  EXPECT_TRUE(test::is_refused(call, "must start on a multiple of 16 bytes"));
  EXPECT_TRUE(test::is_refused([&] { forward(layers.parts, {}, 1, {}, {}, {}); }, "on a GPU"));
}

}  // namespace
}  // namespace tilewright::linear
