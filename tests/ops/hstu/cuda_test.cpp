// The CUDA kernels against the FP64 formula, and what they refuse.
#include <algorithm>
#include <cmath>

#include "gpu/call.h"
#include "ops/hstu/on_gpu.h"
#include "ops/hstu/time_buckets.h"

namespace tilewright::test {
namespace {

void check(const HstuCase& call) { expect_formula(call, run_on_gpu(call)); }

TEST(HstuCuda, EdgeCases) {
  for (const DType dtype : kHalfTypes) {
    for (const auto& [name, call] : hstu_edge_cases(dtype)) {
      SCOPED_TRACE(name);
      check(call);
    }
  }
}

TEST(HstuCuda, MatchesThePeers) { expect_peers(kHalfTypes, run_on_gpu); }

void check_random_cases(unsigned first, unsigned count, int longest, HeadSizes heads) {
  for (unsigned seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE(seed);
    check(random_hstu_case(seed, kHalfTypes[seed % 2], longest, heads));
  }
}

TEST(HstuCuda, RandomCases) { check_random_cases(0, 12, 40, {}); }
TEST(HstuCuda, LargeRandomCases) { check_random_cases(100, 40, 300, {}); }
TEST(HstuCuda, LargeRandomCasesWithAlignedHeads) { check_random_cases(300, 40, 300, {128, 8}); }

// Each of the sixteen kernels.
void check_kernels(const std::vector<int64_t>& lengths) {
  for (const DType dtype : kHalfTypes) {
    for (const int dim : {64, 128}) {
      SCOPED_TRACE(dim);
      HstuCase call({lengths, 1, dim}, dtype);
      check(call);
      call.add_rab(1);
      call.add_time_bias(128, 12);
      check(call);
    }
  }
}

TEST(HstuCuda, EveryKernelCrossesATileEdge) { check_kernels({136}); }
TEST(HstuCuda, LargeBatchesEitherSideOfEachTileEdge) {
  check_kernels({31, 32, 33, 63, 64, 65, 127, 128, 129, 257});
}

TEST(HstuCuda, LargeSequencesSkipTheTilesOutsideAWindow) {
  HstuCase call({{4300}}, DType::bf16);  // more than twice the 32 tiles that a warp tests at once
  call.options.max_attn_len = 70;
  call.options.contextual_seq_len = 3;
  call.set("num_targets", {200});
  check(call);
}

TEST(HstuCuda, EverySchedulerGivesTheSameBitsButForAtomicSums) {
  HstuCase call({{130, 0, 5, 70, 1}, 2}, DType::bf16);
  const Tensors dynamic = run_on_gpu(call);
  for (const Scheduler scheduler :
       {Scheduler::per_head, Scheduler::even_split, Scheduler::round_robin}) {
    call.options.scheduler = scheduler;
    const Tensors results = run_on_gpu(call);
    expect_formula(call, results);
    for (const char* name : {"out", "dk", "dv"}) EXPECT_TRUE(results.at(name) == dynamic.at(name));
  }
}

TEST(HstuCuda, LargeBatchesOfShortSequences) {
  std::vector<int64_t> lengths(300);  // more than one block of either planning kernel
  for (size_t b = 0; b < lengths.size(); ++b) lengths[b] = 7 * b % 11;
  HstuCase call({lengths}, DType::f16);
  for (const Scheduler scheduler : {Scheduler::dynamic, Scheduler::even_split}) {
    call.options.scheduler = scheduler;
    check(call);
  }
}

TEST(HstuCuda, PagesGiveTheUnpagedBits) {
  for (const int page_size : {1, 48, 256}) {
    const int dim = page_size == 48 ? 128 : 24;
    HstuCase call({{140, 4, 48, 0}, 2, dim, dim, {9, 4, 1, 0}}, kHalfTypes[page_size % 2]);
    call.set("num_targets", {5, 4, 0, 0});
    if (page_size == 256) call.add_rab(2);
    call.tensors.erase("dout");
    const Tensors unpaged = run_on_gpu(call);
    call.move_to_pages(page_size);
    EXPECT_TRUE(run_on_gpu(call) == unpaged) << "page size " << page_size;
    expect_formula(call, unpaged);
  }
}

TEST(HstuCuda, HugeScoresStayFinite) {
  for (const DType dtype : kHalfTypes) {
    HstuCase call({{40}, 1, 16}, dtype);
    call.options.alpha = 400;  // |z| passes 5000
    check(call);
  }
}

TEST(HstuCuda, TinyScalesKeepTheirPrecisionInFp16) {
  HstuCase call({{50, 20}, 1, 16}, DType::f16);
  call.tensors["v"] = Buffer::normal(call.random, DType::f16, {70, 1, 16}, 30);
  call.tensors["dout"] = Buffer::normal(call.random, DType::f16, {70, 1, 16}, 30);
  call.options.scaling_seqlen = 1'000'000;  // p / N would be a few subnormal steps
  check(call);
  call.tensors["attn_scale"] = Buffer::normal(call.random, DType::f32, {70}, 1e-6);
  check(call);
}

// One query sees keys at the last distance of each bucket, and at the next.
TEST(HstuCuda, BucketsAreExactAtEveryEdge) {
  std::vector<int64_t> times;
  const auto at_distance = [](uint64_t distance) {
    return static_cast<int64_t>(INT64_MAX - distance);
  };
  for (int bucket = 0; hstu::last_distance(bucket) < UINT64_MAX; ++bucket) {
    times.push_back(at_distance(hstu::last_distance(bucket)));
    times.push_back(at_distance(hstu::last_distance(bucket) + 1));
  }
  times.insert(times.end(), {INT64_MIN, INT64_MAX});
  ASSERT_EQ(times.size(), 2 * 147 + 2);
  HstuCase call({{std::ssize(times)}, 1, 8, 8, {1}}, DType::f16);
  call.add_time_bias(150, 1);
  std::ranges::copy(times, static_cast<int64_t*>(call.tensors["timestamps"].tensor().data));
  check(call);
}

TEST(HstuCuda, ACallCanBeCapturedAndReplayedOnOtherLengths) {
  HstuCase first = realigned({{{70, 10}}, DType::bf16}), second = first;
  second.tensors["seq_offsets"] = Buffer::integers(std::array<int64_t, 3>{0, 20, 80});
  first.tensors["seq_offsets"] = Buffer::integers(std::array<int64_t, 3>{0, 70, 80});
  Mirror mirror;
  const HstuInputs in = first.inputs(placed_by(mirror, 0));
  Buffer out(DType::bf16, {80, 1, 8});
  const HstuOutputs outputs{mirror(out.tensor())};
  const Context context = gpu_context();
  gpu::Runtime& runtime = gpu::runtime();
  const auto graph =
      runtime.capture(context.stream, [&] { hstu_attention(in, outputs, first.options, context); });
  for (const HstuCase* call : {&second, &first}) {
    runtime.copy(const_cast<void*>(in.seq_offsets.data),
                 call->tensors.at("seq_offsets").array().data, 3 * sizeof(int64_t), context.stream);
    runtime.replay(*graph, context.stream);
    Buffer got = out;
    runtime.copy(got.tensor().data, outputs.out.data, got.size() * 2, context.stream);
    runtime.synchronize(context.stream);
    expect_formula(*call, {{"out", got}});
  }
}

bool is_all_nan(const Tensors& results) {
  return std::ranges::all_of(results, [](const auto& named) {
    return std::ranges::all_of(named.second.values(), [](double x) { return std::isnan(x); });
  });
}

// Results start as 0 here, since NaN would prove nothing.
void expect_spoilt(HstuCase call, const char* name, const std::vector<int64_t>& values) {
  call.tensors[name] = Buffer::integers(values);
  call = realigned(call);
  Mirror mirror;
  Placement place = placed_by(mirror, 0);
  place.output = [&](const Tensor& tensor) {
    const int64_t rows = tensor.shape[0] * tensor.strides[0];
    std::fill_n(static_cast<std::byte*>(tensor.data), rows * size_of(tensor.dtype), std::byte{0});
    return mirror(tensor);
  };
  const Tensors results = call.run(gpu_context(), place);
  mirror.fetch();
  EXPECT_TRUE(is_all_nan(results)) << name << " = " << testing::PrintToString(values);
}

TEST(HstuCuda, UnsoundOffsetsAndCountsGiveNan) {
  for (const int dim : {8, 5}) {
    HstuCase call({{6, 3}, 2, dim, dim, {4, 3}}, DType::bf16);
    call.add_rab(dim == 8 ? 2 : 1);
    call.add_time_bias(4, 1);
    expect_spoilt(call, "seq_offsets", {1, 6, 9});
    expect_spoilt(call, "seq_offsets", {0, 10, 9});
    expect_spoilt(call, "seq_offsets", {0, 6, 12});
    expect_spoilt(call, "seq_offsets", {0, 7, 9});
    expect_spoilt(call, "seq_offsets", {0, INT64_MIN, 9});
    expect_spoilt(call, "seq_offsets_q", {0, 3, 7});
    expect_spoilt(call, "num_targets", {7, 0});
    expect_spoilt(call, "seqused_k", {6, 4});
    check(call);
  }
  HstuCase paged({{6, 3}, 2, 8, 8, {4, 3}}, DType::f16);
  paged.set("num_targets", {2, 1});
  paged.move_to_pages(3);
  expect_spoilt(paged, "page_ids", {0, 1, 4});
  expect_spoilt(paged, "page_ids", {-1, 1, 2});
  expect_spoilt(paged, "page_offsets", {0, 2, INT64_MAX});
  expect_spoilt(paged, "last_page_lens", {2, 2});
  check(paged);
}

TEST(HstuCuda, WhatHasNoKernelIsRefusedByName) {
  const auto refuses = [](const HstuCase& call, std::string_view text) {
    return is_refused([&] { run_as_laid_out(call); }, text);
  };
  EXPECT_TRUE(
      refuses({{{4}}, DType::f32}, "hstu_attention: q must be bfloat16 or float16 on a GPU"));
  EXPECT_TRUE(refuses({{{4}, 1, 136, 8}, DType::f16}, "q must have a head size of at most 128"));
  EXPECT_TRUE(refuses({{{4}, 1, 8, 256}, DType::f16}, "v must have a head size of at most 128"));
  EXPECT_TRUE(refuses({{{4}}, DType::f16}, "q must have rows that start on multiples of 16 bytes"));
  HstuCase paged({{4}, 1, 12}, DType::f16);
  paged.move_to_pages(2);
  EXPECT_TRUE(refuses(paged, "kv_cache must have a head size that is a multiple of 8"));

  const HstuCase good = realigned({{{4}}, DType::f16});
  Mirror mirror;
  HstuInputs mixed = good.inputs(placed_by(mirror, 0));
  mixed.seq_offsets = good.tensors.at("seq_offsets");
  EXPECT_TRUE(is_refused([&] { hstu_attention(mixed, {}, good.options, gpu_context()); },
                         "seq_offsets must be on cuda:0, as q is, got the CPU"));
  check(good);
}

TEST(HstuCuda, DoutTakesAnyLayout) {
  const HstuCase original({{20, 9}, 2}, DType::bf16);
  HstuCase call = realigned(original);
  call.tensors["dout"] = original.tensors.at("dout");
  ASSERT_FALSE(gpu::is_aligned(call.tensors["dout"].array()));
  expect_formula(call, run_as_laid_out(call));
}

TEST(HstuCuda, OddHeadSizesTakeAnyLayout) {
  const HstuCase call({{70, 9}, 2, 25, 50}, DType::bf16);
  expect_formula(call, run_as_laid_out(call));
}

}  // namespace
}  // namespace tilewright::test
