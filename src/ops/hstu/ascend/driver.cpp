// The workspace has a fixed size: the rings, room for two programs, and a pool of sums for dq.
// What would outgrow it is cut into launches, which the stream keeps in order.
#include "ops/hstu/ascend/driver.h"

#include <map>
#include <utility>

#include "ops/hstu/ascend/launcher.h"

namespace tilewright::hstu::npu {
namespace {

int64_t queries_in_use(const Geometry& geometry) {
  int64_t queries = 0;
  for (const Sequence& sequence : geometry.sequences) queries += sequence.queries;
  return queries;
}

int bands_of(const Problem& problem, const Plan& plan) {
  const int block =
      plan.pinned == Pinned::queries ? plan.layout.block_keys : plan.layout.block_queries;
  return ceil_div(ceil_div(problem.longest(), block), plan.settings.capacities.band_blocks);
}

// Whether the first band writes all `rows` of a pinned result. But for `func`, a query sees itself.
bool writes_all(const Problem& problem, const Plan& plan, int64_t rows) {
  return !problem.rule.func && bands_of(problem, plan) <= 1 && queries_in_use(problem) == rows;
}

// dq sums over tasks, which add to it in f32. A wave is the (sequence, head) pairs whose sums fit
// the pool together: it clears them, runs the pairs' tasks, and rounds the sums into dq.
class Waves {
 public:
  Waves(ascend::Call& call, const Problem& problem, const Plan& plan, Scheduler scheduler)
      : call_(call),
        problem_(problem),
        plan_(plan),
        scheduler_(scheduler),
        block_floats_(int64_t{plan.layout.block_queries} *
                      round_up(problem.qk_dim, ascend::kFractalSide)),
        pool_(call.scratch<float>(plan.settings.capacities.dq_blocks * block_floats_)) {}

  uint64_t pool() const { return address_of(pool_); }

  void run(Launcher& launcher, int band) {
    // Like lengths share a wave, so that its groups end together.
    std::map<std::pair<int, Pair>, std::vector<Task>> pairs;
    for (const Task& task : plan_.schedule.tasks()) {
      pairs[{-problem_.sequences[task.sequence].length, pair_of(task)}].push_back(task);
    }
    const Capacities& capacities = plan_.settings.capacities;
    for (const auto& [order, tasks] : pairs) {
      const int queries = problem_.sequences[tasks.front().sequence].queries;
      const Interval blocks =
          piece(ceil_div(queries, plan_.layout.block_queries), capacities.band_blocks, band);
      if (blocks.empty()) continue;
      if (used_ + blocks.size() > capacities.dq_blocks) run_wave(launcher, band);
      first_sums_[order.second] = std::exchange(used_, used_ + blocks.size());
      tasks_.insert(tasks_.end(), tasks.begin(), tasks.end());
    }
    run_wave(launcher, band);
  }

 private:
  using Pair = std::pair<int, int>;
  static Pair pair_of(const Task& task) { return {task.sequence, task.heads.begin}; }

  void run_wave(Launcher& launcher, int band) {
    call_.zero(pool_, std::exchange(used_, 0) * block_floats_ * sizeof(float));
    const Schedule schedule(problem_, std::exchange(tasks_, {}), Pinned::keys, scheduler_,
                            plan_.groups);
    for (const Task& task : schedule.tasks()) {
      launcher.program(Pass::backward).add_task(task, band, first_sums_.at(pair_of(task)));
    }
    for (const auto& [pair, first] : std::exchange(first_sums_, {})) {
      launcher.program(Pass::round_dq).add_queries(pair.first, pair.second, band, first);
    }
    launcher.flush();
  }

  ascend::Call& call_;
  const Problem& problem_;
  const Plan& plan_;
  Scheduler scheduler_;
  int64_t block_floats_;
  float* pool_;

  std::vector<Task> tasks_;
  std::map<Pair, int> first_sums_;
  int used_ = 0;  // blocks of the pool
};

// In the main pass, its f32 sums over heads would take N x N of workspace for each sequence.
void sum_shared_bias(Launcher& launcher, const Problem& problem, const Plan& plan) {
  for (const Task& task : plan.schedule.tasks()) {
    const int queries = problem.sequences[task.sequence].queries;
    for (int i = 0; i < ceil_div(queries, plan.layout.block_queries); ++i) {
      launcher.program(Pass::shared_bias).add_heads(task, i);
    }
  }
  launcher.flush();
}

}  // namespace

void run_forward(const Problem& on_device, const MutableArray& out, const HstuOptions& options,
                 const Context& context, const Settings& settings) {
  Arguments arguments = describe_inputs(on_device);
  arguments.out = describe_result(on_device.check, "out", out);
  ascend::Call call(on_device.check, context);
  const Problem problem = with_sequences(on_device, call);
  const Scales scales = download_scales(problem, call);
  const Plan plan = plan_pass(Pass::forward, problem, options, call.facts().groups, settings);

  Launcher launcher(call, problem, plan, scales, arguments);
  if (!writes_all(problem, plan, out.shape[0])) launch_clearing(call, arguments.out, out.shape);
  for (int band = 0, bands = bands_of(problem, plan); band < bands; ++band) {
    for (const Task& task : plan.schedule.tasks()) {
      launcher.program(Pass::forward).add_task(task, band);
    }
    launcher.flush();
  }
  call.finish();
}

void run_backward(const Problem& on_device, const Gradients& gradients, const HstuOptions& options,
                  const Context& context, const Settings& settings) {
  const Checker& check = on_device.check;
  const auto& [dout, dq, dk, dv, drab, d_ts_w, d_pos_w] = gradients;
  Arguments arguments = describe_inputs(on_device);
  arguments.dout = describe_operand(check, "dout", dout);
  arguments.dq = describe_result(check, "dq", dq);
  arguments.dk = describe_result(check, "dk", dk);
  arguments.dv = describe_result(check, "dv", dv);
  const Strided bias_gradient =
      drab ? describe_bias(check, "drab", {drab->data, drab->dtype, drab->shape, drab->strides})
           : Strided{};
  const bool shares_bias = drab && drab->shape[1] < on_device.heads;
  if (!shares_bias) arguments.drab = bias_gradient;

  ascend::Call call(check, context);
  const Problem problem = with_sequences(on_device, call);
  const Scales scales = download_scales(problem, call);
  const int groups = call.facts().groups;
  const Plan plan = plan_pass(Pass::backward, problem, options, groups, settings);
  Waves waves(call, problem, plan, options.scheduler);
  arguments.dq_sums = waves.pool();
  Launcher launcher(call, problem, plan, scales, arguments);

  if (queries_in_use(problem) < dq.shape[0]) launch_clearing(call, arguments.dq, dq.shape);
  if (!writes_all(problem, plan, dk.shape[0])) {
    launch_clearing(call, arguments.dk, dk.shape);
    launch_clearing(call, arguments.dv, dv.shape);
  }
  if (drab) launch_clearing(call, bias_gradient, drab->shape);
  for (int band = 0, bands = bands_of(problem, plan); band < bands; ++band) {
    waves.run(launcher, band);
  }
  if (shares_bias) {
    arguments.drab = bias_gradient;
    const Plan by_heads = plan_pass(Pass::shared_bias, problem, options, groups, settings);
    Launcher second(call, problem, by_heads, scales, arguments);
    sum_shared_bias(second, problem, by_heads);
  }
  call.finish();
}

}  // namespace tilewright::hstu::npu
