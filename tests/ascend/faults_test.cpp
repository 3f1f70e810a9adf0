// Each kind of mistake, planted in a small kernel. Cubes and groups have theirs beside their tests.
#include "acl/acl.h"
#include "ascend/modelled.h"

namespace tilewright::test {
namespace {

testing::AssertionResult vector_faults(const Kernel& body, std::string_view text, int blocks = 1) {
  return faults([&] { on_vectors(body, blocks); }, text);
}

class AscendFaults : public testing::Test {
 protected:
  const Global<> in{ramp(64)}, out{64};

  // One access of each kind to the buffer's first block.
  const Kernel load = [this] { DataCopy(local(), in[0], 8); };
  const Kernel store = [this] { DataCopy(out[0], local(), 8); };
  const Kernel vector_read = [] { Adds(local(32), local(), 1.0F, 8); };
  const Kernel vector_write = [] { Duplicate(local(), 1.0F, 8); };
  const Kernel scalar_read = [] { local().GetValue(7); };
  const Kernel scalar_write = [] { local().SetValue(7, 1); };

  void prepare() const {
    load();
    PipeBarrier<PIPE_ALL>();
  }
};

template <HardEvent kEvent>
const Kernel kOrder = [] { order<kEvent>(); };

TEST_F(AscendFaults, EachPairOfAccessesNeedsItsOwnEvent) {
  using enum HardEvent;
  const std::vector<std::array<Kernel, 3>> pairs{{load, kOrder<MTE2_V>, vector_read},
                                                 {vector_read, kOrder<V_MTE2>, load},
                                                 {vector_write, kOrder<V_MTE3>, store},
                                                 {store, kOrder<MTE3_V>, vector_write},
                                                 {store, kOrder<MTE3_MTE2>, load},
                                                 {vector_write, kOrder<V_S>, scalar_read},
                                                 {scalar_read, kOrder<S_V>, vector_write},
                                                 {load, kOrder<MTE2_S>, scalar_read},
                                                 {scalar_read, kOrder<S_MTE2>, load},
                                                 {scalar_write, kOrder<S_MTE3>, store},
                                                 {store, kOrder<MTE3_S>, scalar_write},
                                                 {vector_write, vector_barrier, vector_read},
                                                 {load, [] { PipeBarrier<PIPE_MTE2>(); }, load},
                                                 {store, [] { PipeBarrier<PIPE_MTE3>(); }, store}};
  for (size_t i = 0; i < pairs.size(); ++i) {
    SCOPED_TRACE(i);
    const auto with = [&](const Kernel& early, const Kernel& between) {
      return [=, this] {
        prepare();
        early();
        pairs[i][0]();
        between();
        pairs[i][2]();
      };
    };
    const Kernel nothing = [] {};
    EXPECT_NO_THROW(on_vectors(with(nothing, pairs[i][1])));
    EXPECT_TRUE(vector_faults(with(nothing, nothing), kUnordered));
    EXPECT_TRUE(vector_faults(with(pairs[i][1], nothing), kUnordered));
  }
}

TEST_F(AscendFaults, ASetCoversOnlyEarlierCallsAndAWaitOnlyItsPipe) {
  EXPECT_TRUE(vector_faults(
      [&] {
        SetFlag<HardEvent::MTE2_V>(0);
        load();
        WaitFlag<HardEvent::MTE2_V>(0);
        vector_read();
      },
      "Adds on V: byte 0 of UB: nothing orders this after DataCopy on MTE2"));
  EXPECT_TRUE(vector_faults(
      [&] {
        load();
        order<HardEvent::MTE2_V>();
        store();
      },
      kUnordered));
}

TEST_F(AscendFaults, GlobalMemoryIsCheckedToTheByte) {
  const auto stores = [&](int step) {
    return [=, this] {
      prepare();
      DataCopyPad(out[step * GetBlockIdx()], local(), DataCopyExtParams(1, 12, 0, 0, 0));
    };
  };
  EXPECT_NO_THROW(on_vectors(stores(3), 4));
  EXPECT_TRUE(vector_faults(stores(2), "block 1: DataCopyPad on MTE3: byte 8 of GM", 2));
  EXPECT_TRUE(vector_faults(
      [&] {
        prepare();
        if (GetBlockIdx() == 2) DataCopy(in[0], local(), 8);
      },
      kUnordered, 3));
  EXPECT_TRUE(vector_faults(
      [&] {
        prepare();
        store();
        DataCopy(local(64), out[0], 8);
      },
      kUnordered));
}

TEST_F(AscendFaults, AtomicSumsNeedAStartAndRaceWithPlainAccesses) {
  const auto add = [&] {
    prepare();
    SetAtomicAdd<float>();
    store();
  };
  EXPECT_TRUE(vector_faults(add, "never written"));
  on_vectors([&] { prepare(), store(); });
  EXPECT_TRUE(vector_faults(add, "exits without SetAtomicNone"));
  EXPECT_TRUE(vector_faults([&] { add(), DataCopy(local(64), out[0], 8); }, kUnordered));
}

TEST_F(AscendFaults, TheScalarCacheIsNotCoherent) {
  EXPECT_TRUE(vector_faults(
      [&] { prepare(), store(), PipeBarrier<PIPE_ALL>(), out[0].GetValue(0); }, "leaves alone"));
  EXPECT_TRUE(vector_faults([&] { out[0].GetValue(0), prepare(), store(); }, "leaves alone"));
  EXPECT_NO_THROW(on_vectors([&] { out[0].GetValue(0); }));
}

TEST_F(AscendFaults, UnwrittenMemory) {
  EXPECT_TRUE(vector_faults([&] { prepare(), Adds(local(), local(), 1.0F, 9); },
                            "byte 32 of UB: it is read, but was never written"));
  EXPECT_TRUE(vector_faults(scalar_read, "never written"));  // the last kernel's bytes do not count
  EXPECT_TRUE(vector_faults([&] { DataCopy(local(), out[0], 8); }, "byte 0 of GM: it is read"));
}

TEST_F(AscendFaults, Overflows) {
  const DataCopyPadExtParams<float> plain(false, 0, 0, 0);
  EXPECT_NO_THROW(on_vectors([] { LocalTensor<half>(TPosition::VECCALC, 0, 94080); }));
  EXPECT_TRUE(vector_faults([] { LocalTensor<half>(TPosition::VECCALC, 32, 94080); },
                            "overflows the 188160 bytes"));
  EXPECT_TRUE(
      vector_faults([] { Duplicate(LocalTensor<float>(TPosition::VECCALC, 0, 8), 0.0F, 9); },
                    "overflows its buffer in UB by 4 bytes"));
  EXPECT_TRUE(vector_faults([&] { DataCopy(local(), in[57], 8); },
                            "overflows its allocation in GM by 4 bytes"));
  EXPECT_TRUE(vector_faults([] { BinaryRepeatParams(1, 1, 1, 256, 8, 8); },
                            "256 overflows a field that holds 0 to 255"));
  EXPECT_TRUE(vector_faults([] { local()[-8]; }, "-8 overflows a field"));
  EXPECT_TRUE(vector_faults([&] { DataCopy(local(), in[0], DataCopyParams(4096, 1, 0, 0)); },
                            "at most 4095"));
  EXPECT_TRUE(vector_faults(
      [&] { DataCopyPad(local(), in[0], DataCopyExtParams(1, 1 << 21, 0, 0, 0), plain); },
      "21 bits"));
  EXPECT_TRUE(vector_faults([] { Exp(local(), local(), 65, 1, UnaryRepeatParams(1, 1, 8, 8)); },
                            "the mask must be in [1, 64]"));
}

TEST_F(AscendFaults, IllegalOperands) {
  const auto after_load = [&](const Kernel& call, std::string_view text) {
    return vector_faults([&] { DataCopy(local(), in[0], 64), PipeBarrier<PIPE_ALL>(), call(); },
                         text);
  };
  using enum RoundMode;
  EXPECT_TRUE(after_load([] { Exp(local()[4], local(64), 4); }, "misaligned"));
  EXPECT_TRUE(after_load([] { Exp(local(), local(32), 16); }, "operands overlap"));
  EXPECT_TRUE(after_load([] { Add(local(), local(), local(32), 16); }, "operands overlap"));
  EXPECT_TRUE(after_load([] { Cast(local(), local<half>(), CAST_NONE, 16); }, "operands overlap"));
  EXPECT_NO_THROW(on_vectors([&] { prepare(), Cast(local<half>(), local(), CAST_RINT, 8); }));
  EXPECT_TRUE(after_load([] { Cast(local<bfloat16_t>(256), local(), CAST_NONE, 8); }, "CAST_RINT"));
  EXPECT_TRUE(after_load([] { Cast(local<bfloat16_t>(256), local<half>(), CAST_RINT, 8); },
                         "only between"));
  EXPECT_TRUE(
      after_load([] { Exp(local<bfloat16_t>(), local<bfloat16_t>(), 8); }, "only half and float"));
  EXPECT_TRUE(after_load([] { CompareScalar(local<uint8_t>(256), local(), 0.0F, CMPMODE::LT, 32); },
                         "multiple of 256 bytes"));
  EXPECT_TRUE(after_load([] { ReduceSum(local(256), local(), local(512), 8); }, "needs a TPipe"));
}

TEST_F(AscendFaults, Flags) {
  using enum HardEvent;
  EXPECT_TRUE(vector_faults([] { WaitFlag<V_S>(1); }, "deadlock: V_S 1 has not been set"));
  EXPECT_TRUE(
      vector_faults([] { SetFlag<V_S>(1); }, "unbalanced: no wait follows this set of V_S 1"));
  EXPECT_TRUE(vector_faults([] { SetFlag<V_S>(1), SetFlag<V_S>(1); }, "may be set twice"));
  EXPECT_TRUE(vector_faults([] { order<MTE2_V>(), order<MTE2_V>(); }, "may be set twice"));
  EXPECT_NO_THROW(on_vectors([] { order<MTE2_V>(), order<V_MTE2>(), order<MTE2_V>(); }));
  EXPECT_NO_THROW(on_vectors([] { order<V_S>(), order<V_S>(); }));
  EXPECT_TRUE(vector_faults([] { order<V_S>(6); }, "the id must be in [0, 5]"));
  EXPECT_TRUE(vector_faults([] { PipeBarrier<PIPE_S>(); }, "illegal"));
  EXPECT_TRUE(vector_faults([] { CrossCoreWaitFlag(0); }, "needs a mixed kernel"));
}

TEST_F(AscendFaults, TheFrameOfAKernel) {
  const auto whole = [](const Kernel& body, std::string_view text) {
    return faults(
        [&] {
          launch(1, [&] {
            KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
            body();
          });
        },
        text);
  };
  const auto piped = [&](const std::function<void(TPipe&)>& body, std::string_view text) {
    return whole(
        [&] {
          TPipe pipe;
          body(pipe);
        },
        text);
  };
  EXPECT_TRUE(
      faults([] { launch(1, [] { InitSocState(); }); }, "must open with KERNEL_TASK_TYPE_DEFAULT"));
  EXPECT_TRUE(whole(load, "must come first"));
  EXPECT_TRUE(whole([&] { InitSocState(), load(); }, "exits without PipeBarrier<PIPE_ALL>"));
  EXPECT_TRUE(piped([](TPipe&) { InitSocState(); }, "one TPipe or one InitSocState"));
  EXPECT_TRUE(piped([](TPipe&) { local(); }, "buffers come from InitBuffer"));
  EXPECT_TRUE(piped([](TPipe&) { order<HardEvent::V_S>(); }, "ids come from AllocEventID"));
  EXPECT_TRUE(piped([](TPipe& pipe) { pipe.ReleaseEventID<HardEvent::V_S>(0); }, "not allocated"));
  EXPECT_TRUE(piped(
      [](TPipe& pipe) {
        for (int i = 0; i < 7; ++i) pipe.AllocEventID<HardEvent::V_S>();
      },
      "all 6 ids are taken"));
  const auto buffers = [](int count, int bytes) {
    return [=](TPipe& pipe) {
      TBuf<TPosition::VECCALC> buffer;
      for (int i = 0; i < count; ++i) pipe.InitBuffer(buffer, bytes);
    };
  };
  EXPECT_TRUE(piped(buffers(65, 1), "at most 64 buffers"));
  EXPECT_TRUE(piped(buffers(2, 94081), "it ends at 188224"));
}

TEST_F(AscendFaults, AHostThatDoesNotWait) {
  auto memory = allocate_on_device(32);
  ASSERT_EQ(aclrtMemsetAsync(memory.get(), 32, 0, 32, npu_context().stream), ACL_SUCCESS);
  int32_t seen = 0;
  copy_to_host(&seen, memory.get(), sizeof(seen));
  EXPECT_NE(seen, 0);
  memory.reset();
  EXPECT_TRUE(faults(wait_for_device, "in no allocation"));
}

TEST_F(AscendFaults, AHostThatReadsGlobalMemoryInPlace) {
  EXPECT_DEATH(EXPECT_EQ(*static_cast<const float*>(in.data()), 0), "");
}

}  // namespace
}  // namespace tilewright::test
