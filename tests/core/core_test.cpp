#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/check.h"
#include "core/cpu.h"
#include "core/exact_sum.h"
#include "core/parallel.h"
#include "core/workspace.h"
#include "support/buffer.h"

namespace tilewright {
namespace {

using test::is_refused;

TEST(Dtype, KnownValues) {
  EXPECT_EQ(to_float(Float16{0x3C00}), 1.0F);
  EXPECT_EQ(to_float(Float16{0xFBFF}), -65504.0F);
  EXPECT_EQ(to_float(Float16{0x0001}), 0x1p-24F);
  EXPECT_EQ(to_float(BFloat16{0xC049}), -3.140625F);
  EXPECT_EQ(to_float16(65519.0F).bits, 0x7BFF);
  EXPECT_EQ(to_float16(65520.0F).bits, 0x7C00);
  const auto low_nan = std::bit_cast<float>(0x7F800001);
  EXPECT_TRUE(std::isnan(to_float(to_float16(low_nan))));
  EXPECT_TRUE(std::isnan(to_float(to_bfloat16(low_nan))));
}

template <class T>
void expect_nearest_even(T (*narrow)(float), uint16_t largest) {
  for (uint16_t bits = 0; bits < largest; ++bits) {
    const float low = to_float(T{bits}), high = to_float(T{static_cast<uint16_t>(bits + 1)});
    const float tie = low + (high - low) / 2;
    ASSERT_EQ(narrow(low).bits, bits);
    ASSERT_EQ(narrow(-std::nextafter(tie, low)).bits, bits | 0x8000);
    ASSERT_EQ(narrow(tie).bits, bits + bits % 2);
    ASSERT_EQ(narrow(std::nextafter(tie, high)).bits, bits + 1);
  }
}

TEST(Dtype, RoundsToNearestEven) {
  expect_nearest_even(to_float16, 0x7BFF);
  expect_nearest_even(to_bfloat16, 0x7F7F);
}

TEST(ExactSum, LosesNothingInAnyOrder) {
  std::vector<float> terms{3e38F, 1e-45F, -3e38F, 1e20F, 1e-45F, -1e20F, 0.1F, -0.1F};
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    std::ranges::shuffle(terms, random);
    std::array<ExactSum, 2> halves;
    for (size_t i = 0; i < terms.size(); ++i) halves[i % 2].add(terms[i]);
    halves[0].add(halves[1]);
    EXPECT_EQ(halves[0].value(), 0x1p-148);
  }
}

TEST(ExactSum, KeepsInfinitiesAndNans) {
  ExactSum sum;
  sum.add(HUGE_VALF);
  EXPECT_EQ(sum.value(), HUGE_VAL);
  sum.add(-HUGE_VALF);
  EXPECT_TRUE(std::isnan(sum.value()));
}

TEST(Isa, NamesRoundTrip) {
  for (const Isa isa : kAllIsas) EXPECT_EQ(parse_isa("x", name(isa)), isa);
  EXPECT_EQ(parse_isa("x", "Portable"), Isa::portable);
  for (const auto& [text, isa] : {std::pair{"AVX512_BF16", Isa::avx512_bf16},
                                  {"Neon_I8MM", Isa::neon_i8mm},
                                  {"IME", Isa::ime}}) {
    if (is_built(isa)) {
      EXPECT_EQ(parse_isa("x", text), isa);
    } else {
      EXPECT_TRUE(is_refused([spelt = text] { parse_isa("x", spelt); }, "must be one of portable"));
      EXPECT_EQ(isa_for({.max_isa = isa}), Isa::portable);
    }
  }
  EXPECT_TRUE(is_refused([] { parse_isa("TILEWRIGHT_ISA", "sse9"); },
                         "TILEWRIGHT_ISA must be one of portable"));
}

TEST(Isa, ImeNeedsEveryThreadOnACoreThatHasIt) {
  const Cpu k1{.levels = bit_of(Isa::rvv256) | bit_of(Isa::ime), .cores_with_ime = 4};
  EXPECT_EQ(common_to(k1, std::array{0, 1, 2, 3}).levels, k1.levels);
  EXPECT_EQ(common_to(k1, std::array{4, 0}).levels, bit_of(Isa::rvv256));
  EXPECT_EQ(common_to(k1, {}).levels, bit_of(Isa::rvv256));
  EXPECT_NE(advice_for(common_to(k1, std::array{7})), advice_for(k1));
}

TEST(Isa, ACapGivesASupportedLevelAtOrBelowIt) {
  for (const Isa cap : kAllIsas) {
    const Isa isa = isa_for({.max_isa = cap});
    EXPECT_LE(isa, cap);
    EXPECT_TRUE(is_supported(isa));
  }
}

TEST(Parallel, TurnsFollowTheirRanks) {
  TaskQueue queue(200);
  Turn turn;
  std::vector<int64_t> order;
  parallel(4, [&](Team /*team*/) {
    queue.drain([&](int64_t task) {
      turn.wait_for(static_cast<int>(task));
      order.push_back(task);
      turn.pass();
    });
  });
  EXPECT_EQ(order.size(), 200U);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

TEST(Parallel, AForkedChildRunsSerially) {
  const auto count_workers = [] {
    std::atomic<int> workers = 0;
    parallel(max_threads({.threads = 2}), [&](Team /*team*/) { ++workers; });
    return workers.load();
  };
  ASSERT_EQ(count_workers(), 2);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);  // a hang fails the test, and does not stall it
    _exit(count_workers());
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == 1) << "status " << status;
}

TEST(Workspace, KeepsItsMemoryUntilItMustGrow) {
  Workspace workspace;
  const std::byte* first = workspace.reserve(1000);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(first) % kCacheLine, 0U);
  const size_t capacity = workspace.capacity();
  EXPECT_EQ(workspace.reserve(capacity), first);
  workspace.reserve(capacity + 1);
  EXPECT_GT(workspace.capacity(), capacity);
}

TEST(Checker, SaysWhatWasExpectedAndWhatCame) {
  const Checker check("op");
  std::array<float, 12> data{};
  const auto input = [&](const ConstTensor& x) {
    return [&check, x] { check.input("x", x, {DType::f32}, {{"N"}, {"D", 4}}); };
  };
  EXPECT_TRUE(
      is_refused(input(view(data.data(), {4, 3})), "op: x must have shape [N, D = 4], got [4, 3]"));
  EXPECT_TRUE(
      is_refused(input({data.data(), DType::f16, {3, 4}}), "x must be float32, got float16"));
  EXPECT_TRUE(is_refused(input(view(data.data(), {3, 4}, {1, 3})), "stride 1 on its last axis"));
  EXPECT_TRUE(is_refused(input(view(data.data(), {-3, 4})), "got [-3, 4]"));
  EXPECT_TRUE(is_refused(input({nullptr, DType::f32, {3, 4}}), "null pointer"));
  EXPECT_TRUE(
      is_refused(input({data.data(), DType::f32, {3, 4}, {}, {Device::Kind::cuda}}), "on the CPU"));
  EXPECT_TRUE(is_refused(
      [&] { check.output("y", view(data.data(), {3, 4}, {0, 1}), {DType::f32}, {{"N"}, {"D"}}); },
      "must not be broadcast"));
}

TEST(Checker, KeepsACallOnOneDevice) {
  const float value = 0;
  const auto on = [&](Device device) { return ConstTensor{&value, DType::f32, {1}, {}, device}; };
  const Device cpu, first{Device::Kind::cuda, 0}, second{Device::Kind::cuda, 1};
  const auto input = [&](Device of_x, Device of_y) {
    return [=] { Checker("op").beside("x", on(of_x)).input("y", on(of_y), {DType::f32}, {{"N"}}); };
  };
  EXPECT_NO_THROW(input(second, second)());
  EXPECT_TRUE(is_refused(input(first, cpu), "op: y must be on cuda:0, as x is, got the CPU"));
  EXPECT_TRUE(is_refused(input(cpu, second), "op: y must be on the CPU, as x is, got cuda:1"));
  EXPECT_TRUE(is_refused(input(first, second), "op: y must be on cuda:0, as x is, got cuda:1"));
}

}  // namespace
}  // namespace tilewright
