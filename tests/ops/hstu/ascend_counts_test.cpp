// What the model counts for HSTU, with each technique on and off.
#include <iostream>
#include <set>

#include "ascend/unfused_hstu.h"
#include "ops/hstu/ascend/program.h"
#include "ops/hstu/on_npu.h"
#include "support/ascend/model.h"

namespace tilewright::test {
namespace {

namespace model = AscendC::model;
namespace npu = hstu::npu;
using npu::Pass;

struct Counted {
  explicit Counted(const std::function<void()>& work)
      : profile(model::profile(work)), cubes(model::Profile::total(profile.cubes)), all(cubes) {
    all += model::Profile::total(profile.vectors);
  }

  int64_t steps() const { return cubes.cross_core_waits; }
  int64_t loads() const { return cubes.calls[PIPE_MTE2]; }
  int64_t stored() const { return all.bytes[PIPE_MTE3] + all.bytes[PIPE_FIX]; }

  // A row of the tables in docs/ascend.md.
  void print(const char* label) const {
    std::cout << "| " << label << " | " << loads() << " | " << all.bytes[PIPE_MTE2] / 1024 << " | "
              << stored() / 1024 << " | " << all.converted_bytes / 1024 << " | " << all.events
              << " | " << all.cross_core_waits << " | " << all.stalls << " |\n";
  }

  model::Profile profile;
  model::Counters cubes, all;
  int64_t q_bytes = 0, k_bytes = 0;
};

Counted count_pass(NpuCase& call, Pass pass, const npu::Settings& settings = {}) {
  Counted counted(pass == Pass::forward ? call.forward(settings) : call.backward(settings));
  counted.q_bytes = counted.profile.traffic(call.problem().q.data).read;
  counted.k_bytes = counted.profile.traffic(call.problem().k.data).read;
  return counted;
}

// One pass over two heads of 64, whose blocks are 128 x 128. Each of two groups takes a head, so
// that its tasks share their keys. Every run's results are checked.
class HstuTechniques {
 public:
  HstuTechniques(int length, Pass pass)
      : length_(length),
        pass_(pass),
        call_({{length}, 2, 64}, DType::bf16),
        expected_(call_.expected()) {
    call_.options.scheduler = Scheduler::per_head;
  }

  Counted count(const char* label, npu::Techniques techniques,
                HstuTuning tuning = {.swizzle = true}) {
    call_.options.tuning = tuning;
    NpuCase on_npu(call_);
    Counted counted = count_pass(on_npu, pass_, {techniques});
    for (const auto& [name, got] : on_npu.results()) expect_right(name, got);
    counted.print(label);
    return counted;
  }

  Counted count_unfused() const {
    const auto dense = [&](const char* name) {
      return Buffer::of(DType::bf16, call_.tensors.at(name).shape(),
                        call_.tensors.at(name).values());
    };
    const Buffer q = dense("q"), k = dense("k"), v = dense("v"), mask = scaled_causal_mask(length_);
    Buffer out(DType::bf16, v.shape());
    Mirror on_npu;
    const auto scores = allocate_on_device(size_t{4} * length_ * length_);
    const UnfusedHstu call{on_npu(q).data,
                           on_npu(k).data,
                           on_npu(v).data,
                           on_npu(mask).data,
                           scores.get(),
                           on_npu(out.tensor()).data,
                           1,
                           2,
                           length_,
                           64,
                           static_cast<float>(call_.options.alpha)};
    Counted counted([&] { unfused_hstu({2, npu_context().stream}, call); });
    on_npu.fetch();
    expect_right("out", out);
    counted.print("fusion");
    return counted;
  }

 private:
  void expect_right(const std::string& name, const Buffer& got) const {
    EXPECT_TRUE(is_close(got, expected_.at(name), tolerance(DType::bf16))) << name;
  }

  model::Groups groups_{2};
  int length_;
  Pass pass_;
  HstuCase call_;
  std::map<std::string, std::vector<double>> expected_;
};

constexpr int64_t kBlock = 128, kScores = kBlock * kBlock, kRowBytes = 64 * 2;

// Of the two heads, under a causal mask.
int64_t causal_steps(int64_t length) { return length / kBlock * (length / kBlock + 1); }

// `planes` of scores pass between the cores: out in f32, and back in 16 bits.
void expect_ring_and_nz_save(HstuTechniques& passes, const Counted& on, int planes) {
  EXPECT_EQ(on.all.scalar_waits, 0);
  EXPECT_EQ(on.all.full_barriers, std::ssize(on.profile.cubes) * 3);  // each TPipe's, at its end
  const Counted lockstep = passes.count("the ring", {.ring = false});
  EXPECT_EQ(lockstep.cubes.stalls, on.steps());
  EXPECT_LE(on.cubes.stalls, on.steps() / (npu::kLead + 1) + 2);
  const Counted converted = passes.count("NZ scores", {.nz = false});
  EXPECT_EQ(converted.all.converted_bytes - on.all.converted_bytes,
            on.steps() * planes * kScores * (4 + 2));
  EXPECT_EQ(converted.all.bytes, on.all.bytes);
}

void expect_forward_techniques_save(int length) {
  HstuTechniques passes(length, Pass::forward);
  const Counted on = passes.count("none", {});
  const int64_t tensor_bytes = 2 * kRowBytes * length;
  EXPECT_EQ(on.steps(), causal_steps(length));
  EXPECT_EQ(on.q_bytes, tensor_bytes);
  // z and p, and the sums once in each width.
  EXPECT_EQ(on.stored(), on.steps() * kScores * (4 + 2) + (2 + 1) * tensor_bytes);
  // It stores every score twice in 16 bits, where we store about half of them in 16 and in 32.
  EXPECT_EQ(passes.count_unfused().stored(), int64_t{2} * length * length * (2 + 2) + tensor_bytes);
  expect_ring_and_nz_save(passes, on, 1);
  EXPECT_EQ(passes.count("pinned Q", {.pin = false}).q_bytes, on.steps() * kBlock * kRowBytes);
  EXPECT_EQ(passes.count("sums kept in L0C", {.keep_sums = false}).stored() - on.stored(),
            (2 + 1) * (on.steps() * kBlock * kRowBytes - tensor_bytes));
  if (length < 1024) return;  // L1 holds all of a shorter sequence's keys
  EXPECT_GT(passes.count("swizzle", {}, {}).k_bytes, on.k_bytes);
  EXPECT_EQ(passes.count("none, with interleaving on", {}, {true, true}).stored(), on.stored());
}

void expect_backward_techniques_save(int length) {
  HstuTechniques passes(length, Pass::backward);
  const Counted on = passes.count("none", {});
  EXPECT_EQ(on.steps(), causal_steps(length));
  EXPECT_EQ(on.cubes.multiply_adds, 5 * on.steps() * kScores * 64);
  EXPECT_EQ(on.k_bytes, 2 * kRowBytes * length);
  EXPECT_LE(on.loads(), 4 * on.steps() + 2 * (length / kBlock) * 2);
  expect_ring_and_nz_save(passes, on, 2);
  EXPECT_EQ(passes.count("pinned K and V", {.pin = false}).loads(), 6 * on.steps());
  EXPECT_EQ(passes.count("those, and reuse", {}, {.reuse_operands = false}).loads(),
            10 * on.steps());
}

TEST(HstuCounts, EachForwardTechniqueSaves) { expect_forward_techniques_save(384); }
TEST(HstuCounts, EachBackwardTechniqueSaves) { expect_backward_techniques_save(384); }

TEST(HstuCounts, LargeTableOfTechniques) {
  expect_forward_techniques_save(1536);
  expect_backward_techniques_save(1536);
}

// A window of one key keeps long sequences quick. The formula is not, so the CPU is the judge.
model::Profile profile_of(int64_t length, int dim, Pass pass, npu::Capacities capacities = {}) {
  HstuCase call({{length, 3}, 1, dim}, DType::f16);
  call.options.max_attn_len = 1;
  NpuCase on_npu(call);
  const Counted counted = count_pass(on_npu, pass, {.capacities = capacities});
  const Tensors on_cpu = call.run({});
  for (const auto& [name, got] : on_npu.results()) {
    EXPECT_TRUE(is_close(got, on_cpu.at(name).values(), tolerance(DType::f16))) << name;
  }
  return counted.profile;
}

TEST(HstuCounts, TheWorkspaceDoesNotGrowWithLength) {
  const model::Groups groups(2);
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    const npu::Capacities small{.band_blocks = 4, .dq_blocks = 4};
    const model::Profile shorter = profile_of(20, 8, pass, small),
                         longer = profile_of(1200, 8, pass, small);
    EXPECT_EQ(longer.scratch_bytes, shorter.scratch_bytes);
    EXPECT_GE(longer.launches, shorter.launches + 3);  // three bands, after clearing the results
  }
}

TEST(HstuCounts, TheHostWaitsBeforeItOverwritesAProgram) {
  const npu::Capacities least{.band_blocks = 1, .dq_blocks = 1, .program_bytes = 1};
  EXPECT_GT(profile_of(400, 128, Pass::forward, least).host_waits,
            profile_of(400, 128, Pass::forward).host_waits);
}

TEST(HstuCounts, LargeSequencesTakeTheWorkspaceOfTheDocs) {
  for (const auto& [dim, pass, mib] : {std::tuple(64, Pass::forward, 13),
                                       {64, Pass::backward, 35},
                                       {128, Pass::forward, 13},
                                       {128, Pass::backward, 45}}) {
    const int64_t bytes = profile_of(1, dim, pass).scratch_bytes;
    EXPECT_EQ(ceil_div(bytes, 1 << 20), mib);
    EXPECT_EQ(profile_of(dim == 64 ? 70'000 : 3000, dim, pass).scratch_bytes, bytes);
  }
}

// Each group runs steps enough to reuse all of its slots. The model rejects any overflow.
TEST(HstuCounts, LargeTilesOfEveryHeadSizeFitTheChip) {
  const model::Groups groups(1);
  for (const int qk_dim : {16, 32, 48, 64, 80, 96, 112, 128}) {
    for (const int v_dim : {16, 32, 48, 64, 80, 96, 112, 128}) {
      SCOPED_TRACE(testing::Message() << qk_dim << " and " << v_dim);
      const HstuCase call({{qk_dim == v_dim ? 700 : 1}, 1, qk_dim, v_dim}, DType::bf16);
      expect_formula(call, run_on_npu(call));
    }
  }
}

// The forward program for one head of 2048 tokens and no mask: 8 tasks of 16 key blocks.
std::vector<std::vector<npu::Step>> steps_of_groups(int groups, HstuTuning tuning) {
  hstu::Problem problem{};
  problem.sequences = {{.queries = 2048, .length = 2048}};
  problem.rule.meta.causal = false;
  problem.heads = 1;
  problem.qk_dim = problem.v_dim = 64;
  const npu::Plan plan = npu::plan_pass(Pass::forward, problem, {.tuning = tuning}, groups);
  npu::Program program(problem, plan, {});
  for (const hstu::Task& task : plan.schedule.tasks()) program.add_task(task, 0);
  std::vector<std::vector<npu::Step>> steps(groups);
  for (int group = 0; group < groups; ++group) steps[group] = program.steps(group);
  return steps;
}

TEST(HstuCounts, TilesAreThoseOfTheDocs) {
  const auto tile = [](Pass pass, int dim) {
    const hstu::Geometry geometry{{{.queries = 4096, .length = 4096}}, {}, 1, dim, dim};
    const npu::Plan plan = npu::plan_pass(pass, geometry, {}, 1);
    int pinned = plan.layout.block_queries, streamed = plan.layout.block_keys;
    if (pass == Pass::backward) std::swap(pinned, streamed);
    return std::pair(pinned * plan.pinned_blocks, streamed * plan.streamed_blocks);
  };
  EXPECT_EQ(tile(Pass::forward, 64), std::pair(256, 256));
  EXPECT_EQ(tile(Pass::forward, 128), std::pair(128, 256));
  EXPECT_EQ(tile(Pass::backward, 64), std::pair(128, 256));
  EXPECT_EQ(tile(Pass::backward, 128), std::pair(64, 128));
}

TEST(HstuCounts, InterleavedGroupsStartAtDifferentKeys) {
  const auto first_keys = [](bool interleave) {
    std::set<int> keys;
    for (const auto& steps : steps_of_groups(8, {.interleave = interleave})) {
      keys.insert(steps.at(0).keys.position);
    }
    return keys.size();
  };
  EXPECT_EQ(first_keys(false), 1);
  EXPECT_EQ(first_keys(true), 8);
}

TEST(HstuCounts, SwizzleKeepsTheKeysInL1AtEachTurn) {
  const auto key_loads = [](bool swizzle) {
    return std::ranges::count_if(steps_of_groups(1, {.swizzle = swizzle}).front(),
                                 [](const npu::Step& step) { return step.keys.load; });
  };
  EXPECT_EQ(key_loads(false), 8 * 16);
  EXPECT_EQ(key_loads(true), 8 * 16 - 7 * 4);
}

}  // namespace
}  // namespace tilewright::test
