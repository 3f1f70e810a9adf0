#include <cmath>

#include "ops/gdn/rule_case.h"
#include "support/vectors.h"

namespace tilewright::test {
namespace {

void check(const RuleCase& call) { EXPECT_TRUE(is_right(call, DeltaRule::back_end())); }

void fill(Buffer& buffer, const auto& value_at) {
  for (int64_t i = 0; i < buffer.size(); ++i) buffer.set(i, value_at(i));
}

TEST_P(DeltaRule, LengthsEitherSideOfEachEdge) {
  for (const DType dtype : kFloatTypes) {
    for (const int64_t tokens : {0, 1, 2, 4, 5, 6, 15, 16, 31, 32, 33, 64, 65})
      check({{2, tokens, 1, 2, 33, 19}, dtype});
  }
}

TEST_P(DeltaRule, HeadSizesEitherSideOfEachEdge) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    for (const int64_t tokens : {2, 35}) {
      for (const auto& [dk, dv] : {std::pair{1, 33}, {33, 1}, {32, 64}, {31, 65}, {34, 243}})
        check({{1, tokens, 1, 1, dk, dv}, dtype});
    }
  }
  check({{0, 5, 1, 1, 4, 4}, DType::f32});
  check({{1, 5, 1, 0, 4, 4}, DType::f32});
  check({{1, 5, 1, 1, 4, 0}, DType::f32});
}

TEST_P(DeltaRule, ShortKeysKeepTheStateInFullPrecision) {
  for (const int64_t dk : {1, 8, 31}) {
    const RuleCase call({1, 70, 1, 2, dk, 20}, DType::bf16);
    EXPECT_TRUE(heads_are_close(call.run(back_end()).state, call.expected().state, 1,
                                rule_limit(DType::f32)))
        << dk;
  }
}

TEST_P(DeltaRule, LargeHeadsGiveTheSameBitsHoweverTheyAreSplit) {
  for (const int64_t tokens : {3, 70}) {
    const RuleCase call({1, tokens, 1, 3, 128, 128}, DType::bf16);
    const RuleResults alone = call.run(back_end(1));
    EXPECT_TRUE(is_close(alone, call.expected(), rule_limit(DType::bf16)));
    for (const int threads : {2, 5, 12})
      EXPECT_TRUE(alone == call.run(back_end(threads))) << threads;
  }
}

TEST_P(DeltaRule, StridesChangeNoBit) {
  for (const DType dtype : kFloatTypes) {
    RuleCase call({1, 40, 2, 2, 34, 21}, dtype, {0, 2, 40});
    call.kept = dtype == DType::f16 ? 2 : 0;
    call.options.scale = 1000;  // no f16 subnormals: unlike a CPU, qemu flushes them in vectors
    const RuleResults dense = call.run(back_end());
    for (const Layout layout : kLayouts) EXPECT_TRUE(dense == call.run(back_end(), layout));
  }
}

TEST_P(DeltaRule, ASequenceMayBeCutAnywhere) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const RuleCase whole({1, 70, 1, 1, 32, 16}, dtype);
    const RuleResults expected = whole.expected();
    const std::vector<double> o = expected.o.values();
    for (const int64_t cut : {1, 63, 64, 65}) {
      const Buffer state =
          whole.part(0, cut, whole.tensors.at("initial_state")).run(back_end()).state;
      const RuleResults rest = whole.part(cut, 70, state).run(back_end());
      const Buffer tail = Buffer::of(DType::f64, rest.o.shape(), std::span(o).subspan(cut * 16));
      EXPECT_TRUE(is_close(rest, {tail, expected.state, expected.last_states}, rule_limit(dtype)))
          << cut;
    }
  }
}

TEST_P(DeltaRule, NothingLeaksBetweenSequencesOrBackInTime) {
  RuleCase call({1, 50, 1, 1, 32, 32}, DType::bf16, {0, 7, 7, 21, 22, 50});
  check(call);
  const RuleResults clean = call.run(back_end());
  for (const char* name : {"q", "k", "v"}) call.tensors[name].set(12 * 32, NAN);
  call.tensors["g"].set(12, NAN);
  const RuleResults spoilt = call.run(back_end());
  for (int64_t i = 0; i < clean.o.size(); ++i)
    ASSERT_EQ(spoilt.o[i] == clean.o[i], i / 32 < 12 || i / 32 >= 21) << "token " << i / 32;
  for (int64_t i = 0; i < clean.state.size(); ++i)
    ASSERT_EQ(spoilt.state[i] == clean.state[i], i / 1024 != 2) << "sequence " << i / 1024;
}

TEST_P(DeltaRule, StrongDecaysLoseNothing) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    for (const double strong : {-25.0, -1e30, -HUGE_VAL}) {
      RuleCase call({1, 70, 1, 2, 32, 16}, dtype, {0, 2, 70});
      // Head 0 has nothing else. Head 1 has faint decays after a run of them.
      fill(call.tensors["g"], [=](int64_t i) { return i % 2 == 0 || i < 50 ? strong : -1e-3; });
      check(call);
    }
  }
}

TEST_P(DeltaRule, RepeatedKeysDoNotPileUpRounding) {
  RuleCase call({1, 128, 1, 1, 32, 16}, DType::bf16);
  const Buffer k = call.tensors["k"];
  fill(call.tensors["k"], [&](int64_t i) { return k[i % 32] + 0.01 * k[i]; });
  fill(call.tensors["g"], [](int64_t) { return -1e-3; });
  call.tensors.erase("beta");
  call.tensors.erase("initial_state");
  // Tensor cores round all of N at once, so later tokens of the chunk cannot correct that.
  EXPECT_TRUE(
      is_close(call.run(back_end()), call.expected(), is_gpu() ? 3e-2 : rule_limit(DType::bf16)));
}

TEST_P(DeltaRule, TakesRawGatesAndUnnormalisedKeys) {
  for (const DType dtype : {DType::f32, DType::f16}) {
    RuleCase call({1, 40, 2, 2, 32, 16}, dtype, {0, 1, 40});
    call.options = {.scale = 0.3, .beta_sigmoid = true, .allow_neg_eigval = true};
    const Buffer k = call.tensors["k"];
    fill(call.tensors["k"], [&](int64_t i) { return k[i] / 8; });
    fill(call.tensors["g"], [](int64_t i) { return i == 9 ? 200 : 3 * std::sin(i); });
    call.tensors["A_log"] = Buffer::of(DType::bf16, {2}, std::array{-3.0, 0.5});
    call.tensors["dt_bias"] = Buffer::of(DType::f16, {2}, std::array{1.0, -2.0});
    check(call);
  }
}

TEST_P(DeltaRule, UpdatesOnlyTheNamedRowsOfAPool) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    RuleCase call({1, 22, 1, 2, 32, 20}, dtype, {0, 2, 2, 22});
    std::mt19937 random(1);
    call.tensors["initial_state"] = Buffer::normal(random, DType::f32, {5, 2, 32, 20});
    call.tensors["state_indices"] = Buffer::integers(std::array<int64_t, 3>{4, 0, 2});
    call.in_place = true;
    check(call);
  }
}

TEST_P(DeltaRule, KeepsTheLastStates) {
  for (const int64_t kept : {1, 4}) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      RuleCase call({1, 46, 1, 2, 32, 16}, dtype, {0, 0, 2, 6, 46});
      call.kept = kept;
      check(call);
    }
  }
}

TEST_P(DeltaRule, MatchesThePeers) {
  static const auto kFiles = read_vectors("gdn");
  if (kFiles.empty()) GTEST_SKIP() << "no delta-rule vectors; set TILEWRIGHT_VECTORS";
  for (const VectorFile& file : kFiles) {
    if (file.text.at("op") != "gated_delta_rule") continue;
    RuleCase call;
    call.tensors = file.tensors;
    call.options = {file.numbers.at("scale"), file.number("use_qk_l2norm_in_kernel", 0) != 0};
    const auto compare = [&](double tolerance) {
      const RuleResults got = call.run(back_end());
      const RuleResults expected{file.tensors.at("o"), file.tensors.at("final_state"),
                                 got.last_states};
      EXPECT_TRUE(is_close(got, expected, tolerance)) << file.name;
      if (!file.numbers.contains("atol")) return;
      EXPECT_TRUE(elements_are_close(got.o, expected.o, file)) << " in o";
      EXPECT_TRUE(elements_are_close(got.state, expected.state, file)) << " in the state";
    };
    compare(file.numbers.at("tol_l2"));
    for (const char* name : {"q", "k", "v"}) {
      Buffer& narrow = call.tensors[name];
      narrow = Buffer::of(DType::f32, narrow.shape(), narrow.values());
    }
    compare(1e-4);
  }
}

}  // namespace
}  // namespace tilewright::test
