// The linear layer against its FP64 formula, on every level.
#include <cmath>

#include "ops/int4_linear/case.h"
#include "ops/int4_linear/plan.h"
#include "support/levels.h"

namespace tilewright::linear {
namespace {

constexpr std::array kPrecisions{Precision::fp32, Precision::a16, Precision::a8};

// The gaps between y's rows stay as they were, which comparisons bit for bit then check.
Buffer forward(const Linear& layer, Buffer x, const Context& context, int rows_at_once = 1000) {
  const auto rows = static_cast<int>(x.shape()[0]);
  Buffer y(DType::f32, {rows, layer.outputs()}, 1);
  const auto block = [](const MutableArray& a, int row) {
    return matrix::BlockC{reinterpret_cast<float*>(a.at(row)), a.strides[0]};
  };
  for (int row = 0; row < rows; row += rows_at_once) {
    layer.forward(block(x.mutable_array(), row), std::min(rows_at_once, rows - row),
                  block(y.mutable_array(), row), context);
  }
  return y;
}

class LinearLayer : public test::OnLevel {
 protected:
  static void check(Case setup, int rows) {
    const Buffer x = setup.rows(rows);
    const std::vector<double> expected = setup.expected(x);
    for (const Precision precision : kPrecisions) {
      SCOPED_TRACE(testing::Message() << name(setup.matrix.array().dtype)
                                      << ", K = " << setup.inputs << ", G = " << setup.group_size
                                      << ", precision " << static_cast<int>(precision));
      const Linear layer(setup.weights(), precision, context());
      const Buffer y = forward(layer, x, context(1));
      EXPECT_TRUE(is_close(y, expected, setup.limit(precision)));
      EXPECT_TRUE(Buffer::of(DType::f32, y.shape(), y.values(), 1) == y) << "a gap was written";
      for (const int some : {1, 3}) EXPECT_TRUE(forward(layer, x, context(), some) == y) << some;
    }
  }
};

TEST_P(LinearLayer, Int4GroupsOfEverySize) { int4_groups_of_every_size(check); }
TEST_P(LinearLayer, Int4GroupsInAnyOrder) { int4_groups_in_any_order(check); }
TEST_P(LinearLayer, Int8AndFloatWeights) { int8_and_float_weights(check); }

// The largest codes against the largest digits, where 16-bit sums would overflow first.
TEST_P(LinearLayer, ExtremeValuesDoNotSaturate) {
  for (Case setup : {Case(DType::i32, 2, 256, 256), Case(DType::i8, 2, 256)}) {
    for (int64_t i = 0; i < setup.matrix.size(); ++i)
      setup.matrix.set(i, setup.group_size > 0 ? -1 : 127);
    Buffer x = setup.rows(2);
    for (int64_t i = 0; i < x.size(); ++i) x.set(i, i < setup.inputs ? 1 : -1);
    for (const Precision precision : kPrecisions) {
      const Linear layer(setup.weights(), precision, context());
      EXPECT_TRUE(is_close(forward(layer, x, context()), setup.expected(x), 1e-5));
    }
  }
}

TEST_P(LinearLayer, AnOutlierCoarsensOnlyItsOwnBlock) {
  Case setup(DType::i32, 16, 1024, 1024);
  Buffer x = setup.rows(1);
  for (int k = 0; k < 128; ++k) x.set(k, k == 0 ? 1e3 : 0);
  for (int n = 0; n < 16; ++n) setup.matrix.set(n * 128, 8);  // input 0 has the weight 0
  const Linear layer(setup.weights(), Precision::a8, context());
  EXPECT_TRUE(
      is_close(forward(layer, x, context()), setup.expected(x), setup.limit(Precision::a8)));
}

TEST_P(LinearLayer, UnusualRowsKeepToThemselves) {
  constexpr int kN = 5, kK = 40;
  for (Case setup :
       {Case(DType::i32, kN, kK, 32), Case(DType::i8, kN, kK), Case(DType::bf16, kN, kK)}) {
    const Buffer clean = setup.rows(10);
    Buffer x = clean;
    x.set(kK - 1, NAN);
    x.set(kK, -INFINITY);
    for (int k = 0; k < kK; ++k) x.set(2 * kK + k, 0), x.set(3 * kK + k, 1e-42);
    for (const Precision precision : kPrecisions) {
      const Linear layer(setup.weights(), precision, context());
      const Buffer y = forward(layer, x, context()), usual = forward(layer, clean, context());
      for (int i = 0; i < 2 * kN; ++i) EXPECT_FALSE(std::isfinite(y[i])) << i;
      for (int i = 2 * kN; i < 4 * kN; ++i) EXPECT_LE(std::fabs(y[i]), 1e-38) << i;
      for (int i = 4 * kN; i < y.size(); ++i) EXPECT_EQ(y[i], usual[i]) << i;
    }
  }
}

TEST_P(LinearLayer, LargeCallsGiveTheSameBitsOnAnyThreads) {
  for (Case setup : {Case(DType::i32, 200, 256, 64).with_bias(), Case(DType::bf16, 200, 96)}) {
    const Linear layer(setup.weights(), Precision::a8, context(3));
    const Buffer x = setup.rows(101), y = forward(layer, x, context(1));
    EXPECT_TRUE(is_close(y, setup.expected(x), setup.limit(Precision::a8)));
    EXPECT_TRUE(forward(layer, x, context(7)) == y);
    EXPECT_TRUE(forward(layer, x, context(2), 16) == y);
  }
}

TILEWRIGHT_TEST_ON(kAllIsas, LinearLayer);

TEST(Linear, LargeInputsGoInBlocksOfRows) {
  Case setup(DType::i32, 70, 8192, 128);
  const Linear layer(setup.weights(), Precision::fp32, {.max_isa = Isa::portable});
  const Buffer x = setup.rows(100);
  ASSERT_LT(plan({100, 9, 4 * 8192, 1}, this_cpu(), 2).rows, 100);
  EXPECT_TRUE(is_close(forward(layer, x, {2}), setup.expected(x), 1e-5));
}

TEST(Linear, WeightsStayAsNarrowAsTheyCame) {
  constexpr size_t kWeights = 64 * 256;
  const auto bytes = [](const Case& setup) {
    return Linear(setup.weights(), Precision::fp32).packed_bytes();
  };
  EXPECT_EQ(bytes({DType::i32, 64, 256, 128}), kWeights / 2 + 2 * kWeights / 128);
  EXPECT_EQ(bytes({DType::i8, 64, 256}), kWeights + 2 * 64);
  EXPECT_EQ(bytes({DType::f16, 64, 256}), 2 * kWeights);
}

TEST(Linear, BadWeightsAreRefused) {
  const auto refuses = [](std::string_view text, const std::function<void(Case&)>& spoil) {
    Case setup(DType::i32, 4, 64, 32);
    spoil(setup.with_zeros().with_groups().with_bias());
    EXPECT_TRUE(test::is_refused([&] { Linear(setup.weights(), Precision::a8); }, text));
  };
  refuses("inputs must be in", [](Case& c) { c.inputs = 0; });
  refuses("matrix must have shape", [](Case& c) { c.inputs = 72; });
  refuses("group_size must be positive", [](Case& c) { c.group_size = 0; });
  refuses("scales must have shape", [](Case& c) { c.group_size = 16; });
  refuses("scales must be given", [](Case& c) { c.scales.reset(); });
  refuses("zeros must be in [0, 15], got 16", [](Case& c) { c.zeros->set(7, 16); });
  refuses("groups[63] must be in [0, 2), got 2", [](Case& c) { c.groups->set(63, 2); });
  refuses("bias must have shape", [](Case& c) { c.bias = Buffer(DType::f32, {5}); });
  refuses("only for INT4", [](Case& c) { c.matrix = Buffer(DType::i8, {4, 64}); });
  refuses("only for integer", [](Case& c) { c.matrix = Buffer(DType::f32, {4, 64}); });
}

TEST(WeightMemory, PiecesAreAlignedApartAndOutliveEachOther) {
  std::vector<std::pair<std::shared_ptr<std::byte>, size_t>> pieces;
  for (int i = 0; i < 30; ++i) {
    const size_t bytes = i % 3 == 0 ? 100 : (6 + i % 3 * 2) << 20;  // tiny, largest shared, own
    pieces.emplace_back(allocate_weights(bytes), bytes);
    std::byte* piece = pieces.back().first.get();
    EXPECT_EQ(reinterpret_cast<uintptr_t>(piece) % kCacheLine, 0U);
    piece[0] = piece[bytes - 1] = static_cast<std::byte>(i);
  }
  for (int i = 0; auto& [piece, bytes] : pieces) {
    EXPECT_EQ(piece.get()[0], static_cast<std::byte>(i));
    EXPECT_EQ(piece.get()[bytes - 1], static_cast<std::byte>(i++));
    piece.reset();
  }
}

}  // namespace
}  // namespace tilewright::linear
