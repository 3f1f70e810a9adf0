// The results of the model's copies and vector calls, and its counters.
#include <cmath>

#include "ascend/modelled.h"

namespace tilewright::test {
namespace {

// What `body` leaves at the start of the buffer, which first holds `values`.
Floats after(const Floats& values, const std::function<void(LocalTensor<float>)>& body, int count) {
  const Global in(values), out(count);
  launch(1, [&] {
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    TPipe pipe;
    TBuf<TPosition::VECCALC> buffer;
    pipe.InitBuffer(buffer, 4096);
    const LocalTensor<float> x = buffer.Get<float>();
    DataCopy(x, in[0], values.size());
    PipeBarrier<PIPE_ALL>();
    body(x);
    PipeBarrier<PIPE_ALL>();
    DataCopyPad(out[0], x, DataCopyExtParams(1, count * sizeof(float), 0, 0, 0));
  });
  return out.values();
}

TEST(AscendCopies, RoundDownAndSkipGapsInBlocks) {
  const Global in(ramp(40)), out(Floats(32, -1));
  on_vectors([&] {
    DataCopy(local(), in[1], DataCopyParams(2, 1, 2, 1));
    order<HardEvent::MTE2_V>();
    order<HardEvent::V_MTE3>();
    DataCopy(out[0], local(), 15);
    DataCopy(out[16], local(64), 8);
  });
  const Floats got = out.values();
  EXPECT_EQ(Floats({got[0], got[7], got[8], got[16], got[23], got[24]}),
            Floats({1, 8, -1, 25, 32, -1}));
}

TEST(AscendCopies, PadEachBurstToWholeBlocks) {
  const Global in(ramp(20));
  const auto padded = [&](bool is_pad, int left, int right) {
    return after(
        Floats(24, -1),
        [&](auto x) {
          DataCopyPad(x, in[1], DataCopyExtParams(2, 12, 8, 1, 0),
                      DataCopyPadExtParams<float>(is_pad, left, right, 9));
        },
        24);
  };
  EXPECT_EQ(padded(true, 2, 1), Floats({9,  9,  1,  2,  3, 9, 9, 9, -1, -1, -1, -1,
                                        -1, -1, -1, -1, 9, 9, 6, 7, 8,  9,  9,  9}));
  EXPECT_TRUE(std::isnan(padded(true, 0, 0)[3]));
  EXPECT_TRUE(std::isnan(padded(false, 0, 1)[3]));
}

TEST(AscendCopies, StoreExactBytesOrAddThem) {
  const Global in(ramp(24)), out(Floats(7, 100));
  on_vectors(
      [&] {
        DataCopy(local(), in[0], 24);
        PipeBarrier<PIPE_ALL>();
        SetAtomicAdd<float>();
        DataCopyPad(out[1], local(), DataCopyExtParams(2, 8, 1, 4, 0));
        SetAtomicNone();
      },
      3);
  EXPECT_EQ(out.values(), Floats({100, 100, 103, 100, 148, 151, 100}));
}

TEST(AscendVector, ArithmeticTakesACount) {
  const Floats in{4, 9, 7, 0, 0, 0, 0, 0, 2, 3, 1, 0, 0, 0, 0, 0};
  EXPECT_EQ(after(in, [](auto x) { Add(x, x, x[8], 2); }, 3), Floats({6, 12, 7}));
  EXPECT_EQ(after(in, [](auto x) { Sub(x, x[8], x, 2); }, 3), Floats({-2, -6, 7}));
  EXPECT_EQ(after(in, [](auto x) { Mul(x, x, x, 2); }, 3), Floats({16, 81, 7}));
  EXPECT_EQ(after(in, [](auto x) { Div(x, x, x[8], 2); }, 3), Floats({2, 3, 7}));
  EXPECT_EQ(after(in, [](auto x) { Adds(x, x, 0.5F, 2); }, 3), Floats({4.5, 9.5, 7}));
  EXPECT_EQ(after(in, [](auto x) { Muls(x, x[8], -2.0F, 2); }, 3), Floats({-4, -6, 7}));
  EXPECT_EQ(after(in, [](auto x) { Sqrt(x, x, 2); }, 3), Floats({2, 3, 7}));
  EXPECT_EQ(after(in, [](auto x) { Exp(x, x[8], 1); }, 2), Floats({std::exp(2.0F), 9}));
  EXPECT_EQ(after(in, [](auto x) { Duplicate(x, 5.0F, 2); }, 3), Floats({5, 5, 7}));
}

// Two repeats of 9 lanes: a whole block, and one lane of the next.
TEST(AscendVector, RepeatsFollowMaskAndStrides) {
  const Floats sums = after(
      ramp(128), [](auto x) { Add(x, x[64], x[120], 9, 2, BinaryRepeatParams(2, 1, 0, 3, 4, 0)); },
      48);
  EXPECT_EQ(Floats({sums[7], sums[8], sums[16], sums[17], sums[24], sums[40]}),
            Floats({71 + 127, 8, 72 + 120, 17, 96 + 120, 104 + 120}));
  const Floats products = after(
      ramp(128), [](auto x) { Muls(x, x[64], 2.0F, 9, 2, UnaryRepeatParams(1, 3, 2, 1)); }, 32);
  EXPECT_EQ(Floats({products[8], products[9], products[16], products[24]}),
            Floats({2 * 88, 9, 2 * 72, 2 * 96}));
}

template <class T>
Floats rounded_to(const Floats& values) {
  return after(
      values,
      [](LocalTensor<float> x) {
        Cast(x[8].ReinterpretCast<T>(), x, RoundMode::CAST_RINT, 3);
        vector_barrier();
        Cast(x, x[8].ReinterpretCast<T>(), RoundMode::CAST_NONE, 3);
      },
      3);
}

TEST(AscendVector, CastsRoundToNearestEven) {
  EXPECT_EQ(rounded_to<half>({2049, 2051, 1e5, 0, 0, 0, 0, 0}), Floats({2048, 2052, INFINITY}));
  EXPECT_EQ(rounded_to<bfloat16_t>({257, 259, 3, 0, 0, 0, 0, 0}), Floats({256, 260, 3}));
}

TEST(AscendVector, ComparesAndSelects) {
  const std::map<CMPMODE, Floats> kept{{CMPMODE::LT, {8, -1, -1}},  {CMPMODE::LE, {8, 9, -1}},
                                       {CMPMODE::GT, {-1, -1, 10}}, {CMPMODE::GE, {-1, 9, 10}},
                                       {CMPMODE::EQ, {-1, 9, -1}},  {CMPMODE::NE, {8, -1, 10}}};
  for (const auto& entry : kept) {
    for (const bool scalar : {false, true}) {
      const auto body = [&](LocalTensor<float> x) {
        const auto bits = x[128].ReinterpretCast<uint8_t>();
        Duplicate(x[64], 9.0F, 64);
        vector_barrier();
        scalar ? CompareScalar(bits, x, 9.0F, entry.first, 64)
               : Compare(bits, x, x[64], entry.first, 64);
        vector_barrier();
        Select(x, bits, x, -1.0F, SELMODE::VSEL_TENSOR_SCALAR_MODE, 11);
      };
      const Floats got = after(ramp(64), body, 11);
      EXPECT_EQ(Floats(got.begin() + 8, got.end()), entry.second);
    }
  }
}

TEST(AscendVector, BroadcastsAndSums) {
  const Floats blocks =
      after(ramp(144), [](auto x) { Brcb(x, x[128], 2, BrcbRepeatParams(1, 8)); }, 128);
  EXPECT_EQ(Floats({blocks[0], blocks[7], blocks[8], blocks[127]}), Floats({128, 128, 129, 143}));
  EXPECT_EQ(after(
                ramp(64), [](auto x) { WholeReduceSum(x[1], x[8], 3, 2, 2, 1, 4); }, 4),
            Floats({0, 8 + 9 + 10, 2, 40 + 41 + 42}));
  EXPECT_EQ(after(
                ramp(144), [](auto x) { ReduceSum(x[1], x[8], x[200], 130); }, 3),
            Floats({0, 130 * 72.5, 2}));
}

TEST(AscendScalar, ReadsBothMemoriesAndWritesItsOwn) {
  const Global table(ramp(4, 10));
  const auto body = [&](auto x) {
    x.SetValue(1, table[1].GetValue(2) + x.GetValue(5));
    x.SetValue(0, 2 * x.GetValue(1));
  };
  EXPECT_EQ(after(ramp(8), body, 3), Floats({36, 18, 2}));
}

TEST(AscendCounters, CountBytesCallsAndSynchronisations) {
  const Global in(ramp(16)), out(8);
  const model::Profile profile = model::profile([&] {
    const Global scratch(16);
    on_vectors(
        [&] {
          DataCopy(local(), in[0], 16);
          order<HardEvent::MTE2_V>();
          Add(local(), local(), local(32), 8);
          vector_barrier();
          order<HardEvent::V_S>();
          DataCopy(scratch[8 * GetBlockIdx()], local(), 8);
          if (GetBlockIdx() == 1) DataCopyPad(out[0], local(), DataCopyExtParams(1, 12, 0, 0, 0));
        },
        2);
  });
  const model::Counters all = model::Profile::total(profile.vectors);
  using List = std::vector<int64_t>;
  EXPECT_EQ(
      List({all.bytes[PIPE_MTE2], all.bytes[PIPE_MTE3], all.calls[PIPE_MTE3], all.calls[PIPE_V]}),
      List({128, 76, 3, 2}));
  EXPECT_EQ(List({all.events, all.scalar_waits, all.barriers, all.full_barriers}),
            List({4, 2, 2, 2}));
  EXPECT_EQ(List({profile.traffic(in.data()).read, profile.traffic(out.data()).written}),
            List({128, 12}));
  EXPECT_EQ(
      List({profile.scratch_bytes, profile.scratch.written, profile.launches, profile.host_waits}),
      List({64, 64, 1, 1}));
}

}  // namespace
}  // namespace tilewright::test
