#include <cmath>

#include "ops/rmsnorm/case.h"
#include "ops/rmsnorm/reference.h"
#include "support/vectors.h"

namespace tilewright::test {
namespace {

constexpr std::array kRoundings{RmsNormRounding::fused, RmsNormRounding::llama};

TEST_P(RmsNorm, EveryVariantAndMixOfTypes) {
  const std::array<std::optional<DType>, 4> choices{{{}, DType::f32, DType::bf16, DType::f16}};
  for (const DType dtype : GetParam().types) {
    for (const auto weight : choices) {
      for (const auto gate : choices) {
        for (const RmsNormRounding rounding : kRoundings) {
          for (const bool residual : {false, true}) {
            if (gate && (residual || !GetParam().gates)) continue;
            NormCase call = NormCase::draw({18, 21}, dtype, residual, weight, gate);
            call.options = {0.25, residual ? 1.0 : 0.0, rounding};
            check(call);
          }
        }
      }
    }
  }
}

// Of a vector, of a group of rows, and of the widths that still form groups.
TEST_P(RmsNorm, SizesEitherSideOfEachEdge) {
  const std::initializer_list<Dims> shapes{{0, 5},    {3, 0, 5}, {7},      {5, 1},     {15, 15},
                                           {16, 16},  {17, 17},  {33, 3},  {2, 3, 33}, {18, 129},
                                           {3, 1024}, {2, 1025}, {2, 2049}};
  for (const DType dtype : GetParam().types) {
    for (const Dims& shape : shapes) {
      check(NormCase::draw(shape, dtype, true, dtype));
      if (GetParam().gates) check(NormCase::draw(shape, dtype, false, dtype, dtype));
    }
  }
}

// A tolerance cannot tell the roundings apart, but the share of equal elements can.
TEST_P(RmsNorm, RoundsWhereTheOptionSays) {
  for (const DType dtype : {DType::bf16, DType::f16}) {
    for (const DType weight : {dtype, DType::f32}) {
      for (const RmsNormRounding rounding : kRoundings) {
        for (const bool gated : {false, true}) {
          if (gated && !GetParam().gates) continue;
          NormCase call = NormCase::draw({4, 100}, dtype, !gated, weight,
                                         gated ? std::optional(dtype) : std::nullopt);
          call.options.rounding = rounding;
          const Buffer y = call.run(GetParam()).y;
          const Buffer exact = Buffer::of(dtype, y.shape(), norm::reference(call.problem()).y);
          int different = 0;
          for (int i = 0; i < y.size(); ++i) different += y[i] != exact[i] ? 1 : 0;
          EXPECT_LE(different, 3) << name(dtype);  // one misplaced rounding changes about 100
        }
      }
    }
  }
}

TEST_P(RmsNorm, LargeSweepOfResidualsIsExact) {
  for (const DType dtype : {DType::bf16, DType::f16}) {
    NormCase call{{dtype, {256, 256}}, Buffer(dtype, {256, 256}), {}, {}, {}};
    auto* x = static_cast<uint16_t*>(call.x.tensor().data);
    auto* residual = static_cast<uint16_t*>(call.residual->tensor().data);
    std::mt19937 random(1);
    for (int bits = 0; bits < 1 << 16; ++bits) {  // every value, with a near one of either sign
      x[bits] = bits;
      residual[bits] = bits ^ (random() & 0x8FFF);
    }
    const NormCase::Results got = call.run(GetParam());
    call.expect(got, got.y.values(), norm::reference(call.problem()).residual_out, 0);
  }
}

TEST_P(RmsNorm, HalfRowsWhoseSquaresOrSumsOverflow) {
  NormCase call = NormCase::draw({2, 40}, DType::f16, true, DType::f16);
  for (int i = 0; i < 40; ++i) call.x.set(i, 300 + 20 * i);
  call.x.set(45, 60000);
  call.residual->set(45, 60000);
  const auto [y, residual_out] = check(call);
  EXPECT_EQ(residual_out[45], HUGE_VAL);
  EXPECT_TRUE(std::isfinite(y[45]));
}

TEST_P(RmsNorm, ZerosAndSubnormalsSurvive) {
  for (const auto& [dtype, least] :
       {std::pair(DType::f16, 0x1p-24), {DType::bf16, 0x1p-133}, {DType::f32, 0x1p-149}}) {
    if (!GetParam().takes(dtype)) continue;
    NormCase call = NormCase::draw({2, 19}, dtype, true, {});
    call.options.eps = 1;
    for (int i = 0; i < 38; ++i) {
      call.x.set(i, i < 19 ? 0 : i * least);
      call.residual->set(i, i < 19 ? 0 : least);
    }
    const auto [y, residual_out] = check(call);
    EXPECT_EQ(y[18], 0);
    EXPECT_EQ(residual_out[37], 38 * least);
    if (dtype == DType::f16) {
      EXPECT_EQ(y[37], 38 * least);
    }
  }
}

TEST_P(RmsNorm, NanAndInfinityStayInTheirRows) {
  for (const DType dtype : GetParam().types) {
    NormCase call = NormCase::draw({8, 20}, dtype, true, dtype);
    call.x.set(20 + 19, NAN);
    call.x.set(60 + 2, HUGE_VAL);
    call.x.set(100 + 3, HUGE_VAL);
    call.residual->set(100 + 3, -HUGE_VAL);
    const Buffer y = check(call).y;
    EXPECT_TRUE(std::isnan(y[20]) && std::isfinite(y[40]) && y[60] == 0 && std::isnan(y[62]));
  }
}

TEST_P(RmsNorm, ExtremeGates) {
  if (!GetParam().gates) GTEST_SKIP() << "this back end has no gate";
  const std::array gates{double{NAN}, HUGE_VAL, -HUGE_VAL, -3e38, -90.0, 90.0};
  for (const DType dtype : GetParam().types) {
    NormCase call = NormCase::draw({6}, dtype, false, dtype);
    call.gate = Buffer::of(dtype, {6}, gates);
    check(call);
  }
}

TEST_P(RmsNorm, InPlaceGivesTheSameBits) {
  for (const DType dtype : GetParam().types) {
    const NormCase call = NormCase::draw({35, 37}, dtype, true, dtype);
    const NormCase::Results expected = call.run(GetParam());
    const auto overwrite = [&](const auto& choose) {
      NormCase own = call;
      const auto [y, sum] = choose(own);
      GetParam().forward(own.inputs(), {y->tensor(), sum->tensor()}, {}, GetParam().context());
      EXPECT_EQ(y->values(), expected.y.values());
      EXPECT_EQ(sum->values(), expected.residual_out.values());
    };
    overwrite([](NormCase& c) { return std::pair(&c.x, &*c.residual); });
    overwrite([](NormCase& c) { return std::pair(&*c.residual, &c.x); });

    if (!GetParam().gates) continue;
    NormCase gated = NormCase::draw({35, 37}, dtype, false, dtype, dtype);
    const Buffer y = gated.run(GetParam()).y;
    GetParam().forward(gated.inputs(), {gated.gate->tensor()}, {}, GetParam().context());
    EXPECT_EQ(gated.gate->values(), y.values());
  }
}

// [B, T, heads, H] and its gate, interleaved in one projection, with B and T exchanged in memory.
TEST_P(RmsNorm, LargeViewsOfOneProjection) {
  if (!GetParam().gates) GTEST_SKIP() << "this back end has no gate";
  std::mt19937 random(2);
  Buffer projection = Buffer::normal(random, DType::bf16, {101, 3, 2, 3, 128});
  const Buffer before = projection;
  const Tensor x{projection.tensor().data, DType::bf16, {3, 101, 3, 128}, {768, 2304, 128, 1}};
  Tensor gate = x;
  gate.data = static_cast<BFloat16*>(x.data) + 384;
  const auto array = [](const Tensor& t) {
    return Array{static_cast<std::byte*>(t.data), t.dtype, t.shape, t.strides};
  };
  const std::vector<double> expected = norm::reference({array(x), {}, {}, array(gate), {}}).y;

  Buffer y(DType::bf16, x.shape);
  GetParam().forward({.x = x, .gate = gate}, {y.tensor()}, {}, GetParam().context(3));
  EXPECT_TRUE(is_close(y, expected, 4e-3));
  GetParam().forward({.x = x, .gate = gate}, {x}, {}, GetParam().context(2));
  for (int64_t i = 0; i < projection.size(); ++i) {
    const int64_t t = i / 2304, b = i / 768 % 3, column = i % 768;
    ASSERT_EQ(projection[i], column < 384 ? y[(b * 101 + t) * 384 + column] : before[i]);
  }
}

TEST_P(RmsNorm, LargeBatchesGiveARowTheSameBitsOnAnyThreads) {
  const DType dtype = GetParam().types.front();
  const NormCase call = NormCase::draw({1201, 100}, dtype, true, dtype);
  const NormCase::Results all = call.run(GetParam(), 1);
  EXPECT_TRUE(all == call.run(GetParam(), 3));
  for (const int row : {0, 5, 14, 1200}) {
    const auto row_of = [=](const Buffer& buffer) {
      return Buffer::of(dtype, {100}, std::span<const double>(buffer.values()).subspan(row * 100));
    };
    const NormCase alone{row_of(call.x), row_of(*call.residual), call.weight, {}, {}};
    EXPECT_EQ(alone.run(GetParam()).y.values(), row_of(all.y).values());
  }
}

TEST_P(RmsNorm, MatchesThePeers) {
  static const auto kFiles = read_vectors("rmsnorm");
  if (kFiles.empty()) GTEST_SKIP() << "no RMSNorm vectors; set TILEWRIGHT_VECTORS";
  for (const VectorFile& file : kFiles) {
    SCOPED_TRACE(file.name);
    const auto tensor = [&](const char* key) {
      return file.tensors.contains(key) ? std::optional(file.tensors.at(key)) : std::nullopt;
    };
    const bool llama = file.text.contains("rounding") && file.text.at("rounding") == "llama";
    const NormCase call{file.tensors.at("x"),
                        tensor("residual"),
                        tensor("weight"),
                        tensor("gate"),
                        {file.numbers.at("eps"), file.number("weight_offset", 0),
                         llama ? RmsNormRounding::llama : RmsNormRounding::fused}};
    if (!GetParam().takes(call.x.array().dtype) || (call.gate && !GetParam().gates)) continue;
    call.expect(call.run(GetParam()), file.tensors.at("y").values(),
                call.residual ? file.tensors.at("residual_out").values() : std::vector<double>(),
                file.numbers.at("tol"));
  }
}

}  // namespace
}  // namespace tilewright::test
