// The operator against its FP64 formula, on every level.
#include <cmath>
#include <future>

#include "core/parallel.h"
#include "ops/hstu/case.h"
#include "support/levels.h"
#include "support/other_library.h"

namespace tilewright {
namespace {

using test::Buffer;
using test::HstuCase;
using test::HstuSizes;
using test::uniform;

class Hstu : public test::OnLevel {
 protected:
  static void expect_formula(const HstuCase& call, double slack = 1) {
    const auto expected = call.expected();
    for (const auto& [name, got] : call.run(context())) {
      EXPECT_TRUE(is_close(got, expected.at(name), slack * test::tolerance(call.dtype)))
          << name << " in " << tilewright::name(call.dtype);
    }
  }

  static void check(
      const HstuSizes& sizes, const std::function<void(HstuCase&)>& adjust = [](HstuCase&) {}) {
    for (const DType dtype : test::kFloatTypes) {
      HstuCase call(sizes, dtype);
      adjust(call);
      expect_formula(call);
    }
  }
};

// Any mask, with the options drawn up to the lengths, and any mixture of the other features.
HstuCase random_case(unsigned seed, int longest) {
  std::mt19937 random(seed);
  const auto chance = [&](int one_in) { return uniform(random, 1, one_in) == 1; };
  const auto some = [&](int most) { return chance(2) ? 0 : uniform(random, 0, most); };
  HstuSizes sizes{{}, uniform(random, 1, 2), uniform(random, 1, 35), uniform(random, 1, 35)};
  sizes.lengths = {uniform(random, 0, 9), uniform(random, longest / 2, longest),
                   uniform(random, 0, longest / 2)};
  const bool delta = chance(3);
  std::vector<int64_t> targets, contexts;
  for (const int64_t length : sizes.lengths) {
    const int most = static_cast<int>(length);
    if (delta) sizes.queries.push_back(uniform(random, most / 4, most));
    targets.push_back(some(most));
    contexts.push_back(some(most));
  }
  HstuCase call(sizes, test::kFloatTypes[seed % 3], seed);
  HstuOptions& options = call.options;
  if (chance(5)) {
    options.window_size = {some(longest) - 1, some(longest) - 1};
  } else if (chance(3)) {
    call.set("num_targets", targets);
    call.set("num_contexts", contexts);
    options.target_group_size = 1 + some(longest / 3);
  } else {
    call.set("num_targets", targets);
    options.causal = !chance(3);
    options.max_attn_len = some(longest / 2);
    options.contextual_seq_len = some(longest / 3);
    options.min_full_attn_seq_len = some(longest / 2);
  }
  if (chance(5)) call.add_func(1 + 2 * some(2));
  if (chance(4)) call.add_rab(chance(2) ? 1 : sizes.heads);
  if (chance(4)) call.add_time_bias(uniform(random, 20, 150), uniform(random, 5, 35), some(5));
  if (chance(4))
    call.tensors["attn_scale"] = Buffer::normal(random, DType::f32, {call.tensors["q"].shape()[0]});
  if (chance(5)) options.dropout_p = 0.3, options.dropout_seed = seed;
  if (chance(4)) options.alpha = -options.alpha;
  options.scheduler = static_cast<Scheduler>(uniform(random, 0, 3));
  options.tuning = {chance(4), chance(4), !chance(4)};
  return call;
}

TEST_P(Hstu, LengthsEitherSideOfEachEdge) { check({{0, 1, 15, 16, 17, 0, 33, 65}, 1, 5, 3}); }

TEST_P(Hstu, HeadSizesEitherSideOfEachEdge) {
  for (const int dim : {1, 17, 33, 65}) check({{18}, 2, dim, 66 - dim});
}

TEST_P(Hstu, EmptyBatches) {
  check({{}});
  check({{0, 0}});
  check({{7, 3}, 1, 8, 8, {0, 0}});
}

TEST_P(Hstu, NonCausalMasksHaveGradients) {
  check({{40, 9}}, [](HstuCase& call) {
    call.options.causal = false;
    call.options.max_attn_len = 11;
    call.set("num_targets", {5, 1});
  });
}

TEST_P(Hstu, EveryTokenATarget) {
  check({{70, 1}}, [](HstuCase& call) { call.set("num_targets", {70, 1}); });
}

TEST_P(Hstu, HugeScoresStayFinite) {
  HstuCase call({{40}, 1, 16}, DType::f32);
  call.options.alpha = 400;  // |z| passes 5000
  // The few scores that cancel to near 0 carry alpha times the product's rounding.
  expect_formula(call, 10);
}

TEST_P(Hstu, SpareRowsAreNotReadAndGetZero) {
  check({{30, 20, 5}, 2, 8, 8, {12, 20, 5}}, [](HstuCase& call) {
    call.set("seqused_k", {25, 20, 0});
    call.set("seqused_q", {7, 3, 0});
    for (const char* name : {"k", "v"}) call.tensors[name].set(25 * 16, NAN);
    for (const char* name : {"q", "dout"}) call.tensors[name].set(7 * 16, NAN);
  });
}

TEST_P(Hstu, HiddenBiasCellsMayHoldNan) {
  check({{21, 10}, 3}, [](HstuCase& call) {
    call.add_rab(1);
    for (int cell = 0; cell < 2 * 21 * 21; ++cell) {
      if (cell % 21 > cell / 21 % 21 || cell >= 31 * 21) call.tensors["rab"].set(cell, NAN);
    }
  });
}

TEST_P(Hstu, PagesGiveTheUnpagedBits) {
  for (const int page_size : {1, 48, 256}) {
    HstuCase call({{100, 4, 48, 0}, 2, 8, 8, {9, 4, 1, 0}},
                  page_size == 48 ? DType::bf16 : DType::f32);
    call.set("num_targets", {5, 4, 0, 0});
    call.tensors.erase("dout");
    const test::Tensors unpaged = call.run(context());
    call.move_to_pages(page_size);
    EXPECT_TRUE(call.run(context()) == unpaged) << "page size " << page_size;
    expect_formula(call);
  }
}

TEST_P(Hstu, RandomCases) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    expect_formula(random_case(seed, 40));
  }
}

TEST_P(Hstu, LargeRandomCases) {
  for (unsigned seed = 100; seed < 130; ++seed) {
    SCOPED_TRACE(seed);
    expect_formula(random_case(seed, seed % 10 == 0 ? 600 : 200));
  }
}

TEST_P(Hstu, LargeCasesHaveTheSameBitsForAnyThreadsAndSchedule) {
  for (unsigned seed = 200; seed < 209; ++seed) {
    HstuCase call = random_case(seed, 400);
    if (seed == 200) call.add_time_bias(128, 12);
    if (seed == 201) call.add_rab(1);
    const test::Tensors serial = call.run(context(1));
    for (const int threads : {2, 7}) {
      call.options.scheduler = static_cast<Scheduler>((seed + threads) % 4);
      call.options.tuning.reuse_operands = seed % 3 != 0 || threads == 2;
      EXPECT_TRUE(call.run(context(threads)) == serial) << "seed " << seed << ", " << threads;
    }
  }
}

TEST_P(Hstu, LargeCallsMayRunAtOnceOrInsideARegion) {
  HstuCase call({{300, 50}, 1, 16}, DType::bf16);
  call.options.scheduler = Scheduler::round_robin;
  const test::Tensors alone = call.run(context());
  auto other = std::async(std::launch::async, [&] { return call.run(context()); });
  EXPECT_TRUE(call.run(context()) == alone);
  EXPECT_TRUE(other.get() == alone);
  // A nested region gets one thread, whatever the plan was made for.
  parallel(2, [&](Team /*team*/) { EXPECT_TRUE(call.run(context(3)) == alone); });
}

TILEWRIGHT_TEST_ON(test::kFloatLevels, Hstu);

#if defined(__x86_64__)

class HstuOnTiles : public test::OnLevel {};

TEST_P(HstuOnTiles, AnotherLibraryMayReconfigureThemBetweenCalls) {
  const HstuCase call({{150, 150}, 2, 32}, DType::bf16);
  const test::Tensors before = call.run(context());
  parallel(2, [](Team /*team*/) { test::reconfigure_tiles(); });
  EXPECT_TRUE(call.run(context()) == before);
}

TILEWRIGHT_TEST_ON(std::array{Isa::amx}, HstuOnTiles);

#endif

}  // namespace
}  // namespace tilewright
