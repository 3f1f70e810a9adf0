// What the CUDA kernels cost, as the emulator counts it, and what they ask of the machine.
#include <iostream>

#include "ops/hstu/cuda/tiling.h"
#include "ops/hstu/on_gpu.h"
#include "ops/hstu/reference.h"
#include "support/emulator/emulator.h"

namespace tilewright::test {
namespace {

using emulator::Profile;
using hstu::cuda::Tiling;

struct Passes {
  Profile forward, backward;
};

// With dense results.
Passes profile_of(const HstuCase& call) {
  Mirror mirror;
  const HstuInputs in = call.inputs(placed_by(mirror, 0));
  Tensors results;
  const auto like = [&](const char* name, const char* model) {
    const Array array = call.tensors.at(model).array();
    return mirror((results[name] = {array.dtype, array.shape}).tensor());
  };
  const HstuOutputs out{like("out", "q")};
  Passes passes{emulator::profile([&] { hstu_attention(in, out, call.options, gpu_context()); }),
                {}};
  if (!call.tensors.contains("dout")) return passes;
  const HstuBackwardInputs backward{in, mirror(call.tensors.at("dout"))};
  HstuGradients gradients{like("dq", "q"), like("dk", "k"), like("dv", "v")};
  if (in.rab) gradients.drab = like("drab", "rab");
  if (in.time_bias) {
    gradients.d_ts_w = like("d_ts_w", "ts_w");
    gradients.d_pos_w = like("d_pos_w", "pos_w");
  }
  passes.backward = emulator::profile(
      [&] { hstu_attention_backward(backward, gradients, call.options, gpu_context()); });
  return passes;
}

// Sums over all heads and the tiles in which the reference's mask shows a score.
struct Visits {
  double tiles = 0, queries = 0, keys = 0, scores = 0;
};

Visits visits_of(const hstu::Problem& problem, const Tiling& tiling) {
  Visits visits;
  for (const hstu::Sequence& s : problem.sequences) {
    for (int i = 0; i * tiling.queries < s.queries; ++i) {
      for (int j = 0; j * tiling.keys < s.length; ++j) {
        const auto rows = hstu::piece(s.queries, tiling.queries, i);
        const auto keys = hstu::piece(s.length, tiling.keys, j);
        bool seen = false;
        for (int row = rows.begin; row < rows.end && !seen; ++row) {
          for (int key = keys.begin; key < keys.end; ++key) {
            seen |= hstu::reference_mask(problem.rule, s, row, key);
          }
        }
        const int heads = seen ? problem.heads : 0;
        visits.tiles += heads;
        visits.queries += heads * rows.size();
        visits.keys += heads * keys.size();
        visits.scores += heads * rows.size() * keys.size();
      }
    }
  }
  return visits;
}

void expect_lean(const char* pass, const Profile& profile, double bytes, double mmas,
                 double conflicts) {
  const emulator::Counts all = profile.total();
  std::cout << pass << ": traffic " << static_cast<double>(all.global_bytes()) / bytes << ", "
            << all.bank_conflicts << " conflicts in " << all.wavefronts << " wavefronts\n";
  EXPECT_LE(all.global_bytes(), 1.2 * bytes) << pass << '\n' << profile;
  EXPECT_LE(all.mmas, mmas) << pass << " multiplies an empty tile";
  EXPECT_LE(all.bank_conflicts, conflicts * all.wavefronts) << pass << '\n' << profile;
  EXPECT_EQ(profile.host_waits, 0) << pass;
}

// The tiling requires each pinned row once, each streamed row once for each tile, and each result
// once. In the backward pass every tile also adds to dq's f32 sums, which are then read.
void expect_lean(const HstuCase& original, double conflicts = 0) {
  const HstuCase call = realigned(original, 0);
  const hstu::Problem problem = hstu::validate(call.inputs(), call.options);
  const bool general = problem.rab || problem.time;
  const int dim = problem.qk_dim;
  const double row = 2 * dim, queries = problem.q.shape[0] * problem.heads;
  const double keys = problem.k.shape[0] * problem.heads;
  const auto bias_bytes = [&](const Visits& visits) {
    // A query and a key each bring a timestamp and a diagonal's entry of pos_w.
    return (problem.rab ? 2 * visits.scores : 0) +
           (problem.time ? 10 * (visits.queries + visits.keys) : 0);
  };
  const auto mmas = [&](const Visits& visits, const Tiling& tiling, int products) {
    return visits.tiles * products * tiling.queries * tiling.keys * dim / (16 * 8 * 16);
  };
  const Passes passes = profile_of(call);

  Tiling tiling = hstu::cuda::forward_tiling(general);
  Visits visits = visits_of(problem, tiling);
  expect_lean("forward", passes.forward, row * (2 * queries + 2 * visits.keys) + bias_bytes(visits),
              mmas(visits, tiling, 2), conflicts);
  if (problem.pages) return;

  tiling = hstu::cuda::backward_tiling(general, dim);
  visits = visits_of(problem, tiling);
  double drab = 0;
  if (problem.rab) {
    // It is cleared and written, or if heads share it, summed in f32 and then rounded.
    const double cells = call.tensors.at("rab").size();
    const bool shared = problem.rab->shape[1] < problem.heads;
    drab = shared ? 4 * visits.scores + 6 * cells : 2 * (cells + visits.scores);
  }
  expect_lean("backward", passes.backward,
              row * (4 * keys + 4 * visits.queries + 3 * queries) + bias_bytes(visits) + drab,
              mmas(visits, tiling, 5), conflicts);
}

TEST(HstuCudaCosts, NarrowHeads) { expect_lean({{{256}, 1, 64}, DType::bf16}); }

TEST(HstuCudaCosts, LargeJaggedBatchOfWideHeads) {
  HstuCase call({{500, 487}, 2, 128}, DType::bf16);
  call.set("num_targets", {20, 3});
  expect_lean(call);
}

TEST(HstuCudaCosts, LargeWindowInFp16) {
  HstuCase call({{1024}, 1, 64}, DType::f16);
  call.options.max_attn_len = 100;
  expect_lean(call);
}

TEST(HstuCudaCosts, LargeDeltaAndPages) {
  HstuCase call({{900, 600}, 1, 128, 128, {256, 256}}, DType::bf16);
  call.set("num_targets", {256, 256});
  expect_lean(call);
  call.move_to_pages(32);
  expect_lean(call);
}

TEST(HstuCudaCosts, LargeDenseBias) {
  HstuCase call({{384}, 2, 64}, DType::bf16);
  call.add_rab(2);
  Buffer& rab = call.tensors["rab"];
  rab = Buffer::of(DType::bf16, rab.shape(), rab.values());
  expect_lean(call);
}

TEST(HstuCudaCosts, LargeSharedBiasWithRowsThatAreNotAligned) {
  HstuCase call({{384}, 2, 64}, DType::bf16);
  call.add_rab(1);
  expect_lean(call);
}

TEST(HstuCudaCosts, LargeGroupsOfTargetsWithDropout) {
  HstuCase call({{512}, 1, 64}, DType::f16);
  call.set("num_targets", {200});
  call.set("num_contexts", {5});
  call.options.target_group_size = 3;
  call.options.dropout_p = 0.2;
  expect_lean(call);
}

// The lanes of one lookup in the tables of buckets may meet in a bank, as the times decide.
TEST(HstuCudaCosts, LargeTimeBias) {
  HstuCase call({{384}, 1, 64}, DType::bf16);
  call.add_time_bias(128, 10);
  expect_lean(call, 0.02);
}

TEST(HstuCudaMachine, SteadyCallsAllocateNothing) {
  HstuCase call = realigned({{{40, 9}, 2, 25}, DType::bf16});
  call.add_time_bias(20, 5);
  profile_of(call);
  const auto [forward, backward] = profile_of(call);
  EXPECT_EQ(forward.allocations + backward.allocations, 0);
  EXPECT_EQ(forward.host_waits + backward.host_waits, 0);
}

TEST(HstuCudaMachine, WideHeadsFitTheSmallestSharedMemory) {
  const emulator::Machine sm_86({.capability = 86, .shared_bytes = 99 << 10});
  HstuCase call({{70}, 1, 128}, DType::bf16);
  expect_formula(call, run_on_gpu(call));
  call.add_rab(1);
  expect_formula(call, run_on_gpu(call));
}

TEST(HstuCudaMachine, ExhaustedMemoryLeavesTheResultsAlone) {
  const HstuCase call = realigned({{{40}}, DType::bf16});
  Mirror mirror;
  const HstuInputs in = call.inputs(placed_by(mirror, 0));
  Tensors results{
      {"dq", call.tensors.at("q")}, {"dk", call.tensors.at("q")}, {"dv", call.tensors.at("q")}};
  const Tensors before = results;
  const HstuGradients out{mirror(results["dq"].tensor()), mirror(results["dk"].tensor()),
                          mirror(results["dv"].tensor())};
  gpu::runtime().trim_pool();
  {
    // Room for the plan, and not for dq's sums, which are taken last.
    const emulator::Machine full({.memory_bytes = emulator::memory_in_use() + (8 << 10)});
    EXPECT_TRUE(
        is_refused([&] { hstu_attention_backward({in, in.q}, out, call.options, gpu_context()); },
                   "hstu_attention: CUDA cannot allocate"));
  }
  mirror.fetch();
  EXPECT_TRUE(results == before);
  expect_formula(call, run_on_gpu(call));
}

}  // namespace
}  // namespace tilewright::test
