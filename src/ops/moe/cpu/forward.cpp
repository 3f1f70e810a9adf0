// A whole call in one parallel region, with all its memory in the workspace:
//
//   route and quantise | sort by expert | gate and up | down
#include "ops/moe/cpu/experts.h"
#include "ops/moe/cpu/routing.h"
#include "simd/denormals.h"

namespace tilewright::moe {
namespace {

// What one team shares.
class Pass {
 public:
  struct Worker {
    Worker(Arena& arena, const Pass& pass)
        : routing(arena, pass.call_), experts(arena, pass.call_, pass.assignment_) {}

    RoutingWorker routing;
    ExpertWorker experts;
  };

  Pass(Arena& arena, const Layer& layer, const Arguments& arguments, const Sizes& sizes,
       const Plan& plan)
      : call_(arena, layer, arguments, sizes, plan),
        assignment_(arena, call_),
        slab_columns_(ceil_div(sizes.dim, plan.slab_cols)),
        blocks_(ceil_div(sizes.tokens, plan.routing_tokens)),
        slabs_(int64_t{slab_columns_} * ceil_div(sizes.tokens, plan.slab_tokens)) {}

  void run(Team team, Arena& own) {
    [[maybe_unused]] const simd::FlushToZero flush;
    Worker worker(own, *this);
    worker.routing.run(team, blocks_);
    if (!call_.sizes.runs_experts) return;
    team.barrier();
    if (team.worker == 0) {
      assignment_.build(team.size);
      parts_.resize(std::ssize(assignment_.pieces()) * assignment_.parts());
    }
    const matrix::Kernel::Engaged engaged(call_.layer.kernel);
    team.barrier();
    const auto run_all = [&](TaskQueue& queue, const auto& run_task) {
      assignment_.is_even() ? queue.deal(team, run_task) : queue.drain(run_task);
    };
    run_all(parts_, [&, parts = assignment_.parts()](int64_t task) {
      worker.experts.gate_and_up(static_cast<int>(task / parts), static_cast<int>(task % parts));
    });
    team.barrier();
    run_all(slabs_, [&](int64_t task) {
      worker.experts.down(static_cast<int>(task / slab_columns_) * call_.plan.slab_tokens,
                          static_cast<int>(task % slab_columns_) * call_.plan.slab_cols);
    });
  }

 private:
  Call call_;
  Assignment assignment_;
  int slab_columns_;
  TaskQueue blocks_, parts_{0}, slabs_;
};

// The bytes that a team shares, and those of each worker.
std::pair<size_t, size_t> scratch_bytes(const Layer& layer, const Arguments& arguments,
                                        const Sizes& sizes, const Plan& plan) {
  Arena counter;
  const Pass layout(counter, layer, arguments, sizes, plan);
  return {counter.used(), bytes_for<Pass::Worker>(layout)};
}

void run_together(const Layer& layer, const Arguments& arguments, const Sizes& sizes, int threads,
                  const Context& context) {
  const Plan plan = moe::plan(sizes, this_cpu(), threads);
  const auto [shared_bytes, worker_bytes] = scratch_bytes(layer, arguments, sizes, plan);
  const Scratch scratch(context, shared_bytes, worker_bytes, threads);
  Arena shared = scratch.shared();
  Pass pass(shared, layer, arguments, sizes, plan);
  parallel(threads, [&](Team team) {
    Arena own = scratch.of_worker(team.worker);
    pass.run(team, own);
  });
}

Arguments some_tokens(Arguments all, int64_t first, int64_t count) {
  all.x = all.x.rows(first, count);
  if (all.y) all.y = all.y->rows(first, count);
  if (all.chosen)
    all.chosen = {all.chosen->ids.rows(first, count), all.chosen->weights.rows(first, count)};
  if (all.given)
    all.given = {all.given->ids.rows(first, count), all.given->weights.rows(first, count)};
  return all;
}

// Each thread is a team of one, with its own share of the tokens.
void run_apart(const Layer& layer, const Arguments& arguments, const Sizes& sizes, int threads,
               const Context& context) {
  Sizes share = sizes;
  share.tokens = ceil_div(sizes.tokens, threads);
  const Plan plan = moe::plan(share, this_cpu(), 1);
  const auto [shared_bytes, worker_bytes] = scratch_bytes(layer, arguments, share, plan);
  const Scratch scratch(context, 0, shared_bytes + worker_bytes, threads);
  TaskQueue shares(ceil_div(sizes.tokens, share.tokens));
  parallel(threads, [&](Team team) {
    shares.drain([&](int64_t index) {
      Sizes own_sizes = share;
      own_sizes.tokens =
          lesser(share.tokens, sizes.tokens - static_cast<int>(index) * share.tokens);
      const Arguments own_arguments =
          some_tokens(arguments, index * share.tokens, own_sizes.tokens);
      Arena own = scratch.of_worker(team.worker);
      Pass(own, layer, own_arguments, own_sizes, plan).run({0, 1}, own);
    });
  });
}

}  // namespace

Call::Call(Arena& arena, const Layer& of_layer, const Arguments& given, const Sizes& of_sizes,
           const Plan& by_plan)
    : layer(of_layer),
      arguments(given),
      sizes(of_sizes),
      plan(by_plan),
      tokens{arena.take<int32_t>(sizes.tokens * sizes.top_k),
             arena.take<float>(sizes.tokens * sizes.top_k), arena.take<float>(sizes.tokens),
             layer.take_a(arena, layer.routed().gate_up, sizes.tokens),
             arena.take<float>(sizes.tokens)} {
  if (plan.splits_router) logits = matrix::Kernel::take_c(arena, sizes.tokens, sizes.experts);
}

void run(const Layer& layer, const Arguments& arguments, int top_k, const Context& context) {
  const Sizes sizes{static_cast<int>(arguments.x.shape[0]),
                    top_k,
                    layer.dim,
                    layer.routed().count,
                    layer.routed().hidden,
                    layer.shared().hidden,
                    layer.row_bytes(layer.routed().gate_up),
                    layer.int4_down ? 0.5 : size_of(layer.kernel.b_type()),
                    !arguments.given,
                    arguments.y.has_value()};
  const int threads = threads_for(context, cost(sizes));
  (works_apart(sizes, this_cpu(), threads) ? run_apart : run_together)(layer, arguments, sizes,
                                                                       threads, context);
}

}  // namespace tilewright::moe
