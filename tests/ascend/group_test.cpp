// The model's groups, in which a cube core works with two vector cores.
#include <set>

#include "ascend/fractals.h"

namespace tilewright::test {
namespace {

using enum HardEvent;
using enum TPosition;

// out = (2 Q K^T) V for each group, a tile of keys at a time, through one slot of z and one of p.
// The vector cores take z as a flat array, so p is valid NZ with no conversion.
struct Attention {
  static constexpr int kGroups = 2, kTiles = 3, kSide = 32, kScores = kSide * kSide;
  enum Id { z_ready, p_ready };

  void cube() const {
    const int slot = kScores * GetBlockIdx();
    const auto l1_q = local<half>(0, A1), l1_other = local<half>(8192, B1),
               l1_p = local<half>(16384, A1);
    const auto multiply = [](int c, const auto& a, const auto& b, bool transposed, bool overwrite) {
      order<MTE2_MTE1>();
      to_l0(local<half>(0, A2), a, kSide, kSide, false, false);
      to_l0(local<half>(0, B2), b, kSide, kSide, true, transposed);
      order<MTE1_M>();
      order<MTE1_MTE2>();
      Mmad(local(c, CO1), local<half>(0, A2), local<half>(0, B2),
           MmadParams(kSide, kSide, kSide, 0, false, overwrite));
      order<M_MTE1>();
    };
    to_l1(l1_q, q[0], kSide, kSide);
    for (int tile = 0; tile < kTiles; ++tile) {
      to_l1(l1_other, k[tile * kScores], kSide, kSide);
      multiply(0, l1_q, l1_other, true, true);
      order<M_FIX>();
      Fixpipe<float, float, CFG_NZ>(z[slot], local(0, CO1),
                                    FixpipeParamsV220(kSide, kSide, kSide, 2 * kSide, false));
      z_on_wrong_pipe ? CrossCoreSetFlag<2, PIPE_M>(z_ready)
                      : CrossCoreSetFlag<2, PIPE_FIX>(z_ready);
      CrossCoreWaitFlag(p_ready);
      DataCopy(l1_p, p[slot], kScores);
      to_l1(l1_other, v[tile * kScores], kSide, kSide);
      multiply(8192, l1_p, l1_other, false, tile == 0);
    }
    order<M_FIX>();
    Fixpipe<float, float, CFG_ROW_MAJOR>(out[slot], local(8192, CO1),
                                         FixpipeParamsV220(kSide, kSide, kSide, kSide, false));
  }

  void vector() const {
    const int first = kScores / 2 * GetBlockIdx();
    for (int tile = 0; tile < kTiles; ++tile) {
      CrossCoreWaitFlag(z_ready);
      DataCopy(local(), z[first], kScores / 2);
      order<MTE2_V>();
      Muls(local(), local(), 2.0F, kScores / 2);
      vector_barrier();
      Cast(local<half>(8192), local(), RoundMode::CAST_RINT, kScores / 2);
      order<V_MTE3>();
      DataCopy(p[first], local<half>(8192), kScores / 2);
      p_on_wrong_pipe ? CrossCoreSetFlag<2, PIPE_V>(p_ready)
                      : CrossCoreSetFlag<2, PIPE_MTE3>(p_ready);
    }
  }

  void run() const {
    on_groups([this] { ASCEND_IS_AIC ? cube() : vector(); }, kGroups);
  }

  bool z_on_wrong_pipe = false, p_on_wrong_pipe = false;
  Matrix queries = Matrix::draw(kSide, kSide, 1);
  Matrix keys = Matrix::draw(kTiles * kSide, kSide, 2),
         values = Matrix::draw(kTiles * kSide, kSide, 3);
  Global<half> q{queries.values}, k{keys.values}, v{values.values}, p{kGroups * kScores};
  Global<> z{kGroups * kScores}, out{kGroups * kScores};
};

TEST(AscendGroup, PassesScoresThroughGlobalMemory) {
  const Attention attention;
  const model::Profile profile = model::profile([&] { attention.run(); });
  const Floats once = (attention.queries * attention.keys.transposed() * attention.values).values;
  Floats expected(2 * once.size());
  for (size_t e = 0; e < expected.size(); ++e) expected[e] = 2 * once[e % once.size()];
  EXPECT_EQ(attention.out.values(), expected);

  constexpr int kScores = Attention::kGroups * Attention::kTiles * Attention::kScores;
  const model::Traffic z = profile.traffic(attention.z.data()),
                       p = profile.traffic(attention.p.data());
  EXPECT_EQ(z.read + z.written + p.read + p.written, 12 * kScores);
  const model::Counters cubes = model::Profile::total(profile.cubes);
  EXPECT_EQ(cubes.multiply_adds, 2 * kScores * Attention::kSide);
  EXPECT_EQ(cubes.bytes[PIPE_MTE1], 4 * kScores * 2);
  EXPECT_EQ(cubes.cross_core_waits, Attention::kGroups * Attention::kTiles);
  EXPECT_EQ(cubes.stalls, cubes.cross_core_waits);  // with one slot, nobody gets ahead
  EXPECT_EQ(cubes.converted_bytes,
            cubes.bytes[PIPE_MTE2] + cubes.bytes[PIPE_FIX] - z.written - p.read);
  EXPECT_EQ(profile.vectors.size(), 2 * Attention::kGroups);
}

TEST(AscendGroup, AFlagOnTheWrongPipeOrdersNothing) {
  EXPECT_TRUE(faults([] { Attention{.z_on_wrong_pipe = true}.run(); }, "after Fixpipe on FIX"));
  EXPECT_TRUE(faults([] { Attention{.p_on_wrong_pipe = true}.run(); }, "after DataCopy on MTE3"));
}

TEST(AscendGroup, CrossCoreFlagsAreCounters) {
  const auto group = [](int sets, int waits) {
    on_groups([=] {
      for (int i = 0; i < (ASCEND_IS_AIC ? sets : waits); ++i) {
        ASCEND_IS_AIC ? CrossCoreSetFlag<2, PIPE_FIX>(3) : CrossCoreWaitFlag(3);
      }
    });
  };
  EXPECT_NO_THROW(group(15, 15));
  EXPECT_TRUE(faults([&] { group(16, 16); }, "more than 15 sets"));
  EXPECT_TRUE(faults([&] { group(2, 1); }, "unbalanced: block 0, AIV 0 never waits"));
  EXPECT_TRUE(faults([&] { group(1, 2); }, "deadlock"));
  const auto one_answers = [] {
    if ASCEND_IS_AIC {
      return CrossCoreWaitFlag(0);
    }
    if (GetSubBlockIdx() == 0) CrossCoreSetFlag<2, PIPE_MTE3>(0);
  };
  EXPECT_TRUE(faults([&] { on_groups(one_answers); }, "block 0, AIC: CrossCoreWaitFlag of id 0"));
  EXPECT_TRUE(
      faults([] { on_groups([] { CrossCoreWaitFlag(11); }); }, "the id must be in [0, 10]"));
  EXPECT_TRUE(faults([] { on_groups([] { CrossCoreSetFlag<2, PIPE_S>(0); }); }, "must not be S"));
}

// The model has run 10 waits by the time of the cube's last 10 sets. Unless the answer follows
// those waits, a chip need not have.
TEST(AscendGroup, OnlyAcknowledgedWaitsMakeRoomInACounter) {
  const auto group = [](int answer_after) {
    on_groups([=] {
      for (int i = 0; i < 20; ++i) {
        if ASCEND_IS_AIC {
          if (i == 10) CrossCoreWaitFlag(1);
          CrossCoreSetFlag<2, PIPE_FIX>(0);
        } else {
          if (i == answer_after) CrossCoreSetFlag<2, PIPE_MTE3>(1);
          CrossCoreWaitFlag(0);
        }
      }
    });
  };
  EXPECT_NO_THROW(group(5));
  EXPECT_TRUE(faults([&] { group(4); }, "more than 15 sets"));
}

TEST(AscendGroup, NumbersItsCoresAndKeepsToTheChip) {
  std::multiset<std::array<int64_t, 4>> seen;
  on_groups([&] { seen.insert({ASCEND_IS_AIC, GetBlockIdx(), GetSubBlockIdx(), GetBlockNum()}); },
            2);
  EXPECT_EQ(
      seen,
      decltype(seen)(
          {{0, 0, 0, 2}, {0, 1, 1, 2}, {0, 2, 0, 2}, {0, 3, 1, 2}, {1, 0, 0, 2}, {1, 1, 0, 2}}));
  const model::Groups small(3);
  EXPECT_TRUE(faults([] { on_groups([] {}, 4); }, "exceeds the 3 groups"));
}

TEST(AscendGroup, ACubesTPipeKeepsThreeIds) {
  const auto with_pipe = [](const std::function<void(TPipe&)>& body) {
    launch(1, [&] {
      KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);
      TPipe pipe;
      if ASCEND_IS_AIC {
        body(pipe);
      }
    });
  };
  with_pipe([](TPipe& pipe) { EXPECT_EQ(pipe.AllocEventID<M_MTE1>(), 3); });
  EXPECT_TRUE(faults([&] { with_pipe([](TPipe&) { order<M_MTE1>(0); }); }, "may be set twice"));
  EXPECT_TRUE(faults([&] { with_pipe([](TPipe&) { WaitFlag<M_MTE1>(2); }); }, "deadlock"));
}

}  // namespace
}  // namespace tilewright::test
