// The CPU's cases on an NPU, the edges that only its kernels have, and what they refuse.
#include "ops/hstu/on_npu.h"

namespace tilewright::test {
namespace {

void check(const HstuCase& call) { expect_formula(call, run_on_npu(call)); }

testing::AssertionResult refuses(const HstuCase& call, std::string_view text) {
  return is_refused([&] { run_on_npu(call); }, text);
}

TEST(HstuAscend, EdgeCases) {
  for (const DType dtype : kHalfTypes) {
    for (const auto& [name, call] : hstu_edge_cases(dtype)) {
      SCOPED_TRACE(name);
      check(call);
    }
  }
}

TEST(HstuAscend, MatchesThePeersOrRefusesTheirForm) {
  expect_peers(kHalfTypes, [](const HstuCase& call) -> Tensors {
    const bool timed = call.tensors.contains("timestamps");
    if (!timed && !call.tensors.contains("kv_cache")) return run_on_npu(call);
    EXPECT_TRUE(refuses(call, timed ? "time_bias must be absent" : "paged_cache must be absent"));
    return {};
  });
}

// Less the two features that the kernels lack.
HstuCase random_case(unsigned seed, int longest, HeadSizes heads = {}) {
  HstuCase call = random_hstu_case(seed, kHalfTypes[seed % 2], longest, heads);
  for (const char* name : {"timestamps", "ts_w", "pos_w"}) call.tensors.erase(name);
  call.options.dropout_p = 0;
  return call;
}

void check_random_cases(unsigned first, unsigned count, int longest, HeadSizes heads = {}) {
  for (unsigned seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE(seed);
    check(random_case(seed, longest, heads));
  }
}

TEST(HstuAscend, RandomCases) { check_random_cases(0, 12, 40); }
TEST(HstuAscend, LargeRandomCases) { check_random_cases(100, 30, 600); }
TEST(HstuAscend, LargeRandomCasesWithWideHeads) { check_random_cases(300, 20, 300, {128, 1}); }

void check_every_feature(const HstuSizes& sizes, DType dtype, int bias_heads) {
  HstuCase call(sizes, dtype);
  call.add_rab(bias_heads);
  call.tensors["attn_scale"] = Buffer::normal(call.random, dtype, {call.tensors["q"].shape()[0]});
  check(call);
}

TEST(HstuAscend, EveryPassCrossesABlocksEdge) {
  check_every_feature({{129}, 2, 128, 120}, DType::f16, 1);
  check_every_feature({{145}, 2, 20, 40}, DType::bf16, 2);
}

TEST(HstuAscend, LargeBatchesEitherSideOfEachEdge) {
  for (const int dim : {64, 128}) {
    const HstuSizes sizes{{31, 32, 33, 63, 64, 65, 127, 128, 129, 257}, 2, dim};
    check(HstuCase(sizes, DType::f16));
    check_every_feature(sizes, DType::bf16, dim / 64);
  }
}

TEST(HstuAscend, HugeScoresStayFinite) {
  for (const DType dtype : kHalfTypes) {
    HstuCase call({{40}, 1, 16}, dtype);
    call.options.alpha = 400;  // |z| passes 5000
    check(call);
  }
}

TEST(HstuAscend, TinyScalesKeepTheirPrecisionInFp16) {
  HstuCase call({{50, 20}, 1, 16}, DType::f16);
  for (const char* name : {"v", "dout"}) {
    call.tensors[name] = Buffer::normal(call.random, DType::f16, {70, 1, 16}, 30);
  }
  call.options.scaling_seqlen = 1 << 20;
  check(call);
  call.tensors["attn_scale"] = Buffer::normal(call.random, DType::f32, {70}, 1e-6);
  check(call);
}

TEST(HstuAscend, EverySchedulerGivesTheSameBitsButForDq) {
  HstuCase call({{260, 0, 5, 70}, 2}, DType::bf16);
  const Tensors dynamic = run_on_npu(call);
  for (const Scheduler scheduler :
       {Scheduler::per_head, Scheduler::even_split, Scheduler::round_robin}) {
    call.options.scheduler = scheduler;
    const Tensors results = run_on_npu(call);
    EXPECT_TRUE(is_close(results.at("dq"), dynamic.at("dq").values(), tolerance(DType::bf16)));
    for (const char* name : {"out", "dk", "dv"}) EXPECT_TRUE(results.at(name) == dynamic.at(name));
  }
}

void check_with(const HstuCase& call, const hstu::npu::Settings& settings) {
  NpuCase on_npu(call);
  on_npu.forward(settings)();
  on_npu.backward(settings)();
  expect_formula(call, on_npu.results());
}

// Bands, waves and launches, at lengths that the model can run.
constexpr hstu::npu::Capacities kSmall{.band_blocks = 2, .dq_blocks = 3, .program_bytes = 2500};

TEST(HstuAscend, CallsMayOutgrowTheWorkspace) {
  HstuCase call({{400, 0, 130, 7}, 2}, DType::f16);
  call.options.max_attn_len = 100;
  check_with(call, {.capacities = kSmall});
}

TEST(HstuAscend, LargeRandomCasesInASmallWorkspaceWithTechniquesOff) {
  for (unsigned seed = 400; seed < 432; ++seed) {
    SCOPED_TRACE(seed);
    const auto on = [&](int technique) { return (seed / 2 >> technique & 1) == 0; };
    check_with(random_case(seed, 450, {70, 1}), {{on(0), on(1), on(2), on(3)}, kSmall});
  }
}

TEST(HstuAscend, RefusesTheFormsThatItLacks) {
  EXPECT_TRUE(refuses({{{5}}, DType::f32},
                      "hstu_attention: q must be float16 or bfloat16 on Ascend, got float32"));
  EXPECT_TRUE(refuses({{{5}, 1, 129, 8}, DType::f16},
                      "q must have a head size of at most 128 on Ascend, got 129"));
  EXPECT_TRUE(refuses({{{5}, 1, 8, 129}, DType::f16}, "v must have a head size of at most 128"));
  const HstuCase plain({{5}}, DType::f16);
  HstuCase timed = plain, paged = plain, dropped = plain;
  timed.add_time_bias(8, 5);
  EXPECT_TRUE(refuses(timed, "time_bias must be absent on Ascend"));
  paged.move_to_pages(4);
  EXPECT_TRUE(refuses(paged, "paged_cache must be absent on Ascend"));
  dropped.options.dropout_p = 0.5;
  EXPECT_TRUE(refuses(dropped, "dropout_p must be 0 on Ascend, got 0.5"));
}

TEST(HstuAscend, TakesTheStridesThatItsCopiesCan) {
  HstuCase call({{3}}, DType::f16);
  const auto space = [&](const char* name, int stride) {
    Buffer& rows = call.tensors[name];
    rows = Buffer::of(DType::f16, rows.shape(), rows.values(), stride - 8);
  };
  space("k", 65535);
  check(call);
  space("dout", 65536);
  EXPECT_TRUE(
      refuses(call, "dout must have a stride in [1, 65535] between tokens on Ascend, got 65536"));

  const auto reversed = [](Tensor tensor) {
    tensor.data = static_cast<uint16_t*>(tensor.data) + 2 * tensor.strides[0];
    tensor.strides = {-tensor.strides[0], tensor.strides[1], 1};
    return tensor;
  };
  Mirror mirror;
  Placement place = placed_by(mirror, 1);
  place.output = [&](const Tensor& tensor) { return mirror(reversed(tensor)); };
  EXPECT_TRUE(is_refused([&] { call.run(npu_context(), place); }, "out must have a stride in [8,"));
}

// A copy to L1 takes no stride of 0.
TEST(HstuAscend, TakesOneTokenButNoBroadcastOfIt) {
  check(HstuCase({{1}}, DType::f16));
  Mirror mirror;
  Placement place = placed_by(mirror, 1);
  place.input = [&](ConstTensor tensor) {
    if (tensor.shape.size() == 3) tensor.strides = {0, 0, 1};
    return mirror(tensor);
  };
  EXPECT_TRUE(is_refused([&] { HstuCase({{3}}, DType::f16).run(npu_context(), place); },
                         "q must have a stride in [1, 65535] between tokens on Ascend, got 0"));
}

TEST(HstuAscend, NamesBadOffsetsAsTheCpuDoes) {
  HstuCase call({{5, 4}}, DType::bf16);
  call.set("num_targets", {1, 5});
  EXPECT_TRUE(refuses(call, "num_targets[1] must be in [0, 4]"));
  call.set("seq_offsets", {0, 10, 9});
  EXPECT_TRUE(refuses(call, "seq_offsets must not decrease, got 10 then 9"));
}

}  // namespace
}  // namespace tilewright::test
