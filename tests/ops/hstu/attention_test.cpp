// The operator against its FP64 formula, on every level.
#include <future>

#include "core/parallel.h"
#include "ops/hstu/cases.h"
#include "support/levels.h"
#include "support/other_library.h"

namespace tilewright {
namespace {

using test::HstuCase;

class Hstu : public test::OnLevel {
 protected:
  static void expect_formula(const HstuCase& call, double slack = 1) {
    test::expect_formula(call, call.run(context()), slack);
  }

  static HstuCase random_case(unsigned seed, int longest) {
    return test::random_hstu_case(seed, test::kFloatTypes[seed % 3], longest);
  }
};

TEST_P(Hstu, EdgeCases) {
  for (const DType dtype : test::kFloatTypes) {
    for (const auto& [name, call] : test::hstu_edge_cases(dtype)) {
      SCOPED_TRACE(name);
      expect_formula(call);
    }
  }
}

TEST_P(Hstu, HugeScoresStayFinite) {
  HstuCase call({{40}, 1, 16}, DType::f32);
  call.options.alpha = 400;  // |z| passes 5000
  // The few scores that cancel to near 0 carry alpha times the product's rounding.
  expect_formula(call, 10);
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
