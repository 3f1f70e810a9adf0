// A whole call in one parallel region, with all its memory in the workspace:
//
//   route and quantise | sort by expert | gate and up | down
#include "ops/moe/cpu/experts.h"
#include "ops/moe/cpu/routing.h"
#include "simd/denormals.h"

namespace tilewright::moe {
namespace {

using matrix::Kernel;

struct Shared {
  Shared(Arena& arena, const Layer& layer, const Arguments& arguments, const Sizes& sizes,
         const Plan& plan)
      : call(arena, layer, arguments, sizes, plan), assignment(arena, call) {}

  Call call;
  Assignment assignment;
};

struct Worker {
  Worker(Arena& arena, const Shared& shared)
      : routing(arena, shared.call), experts(arena, shared.call, shared.assignment) {}

  RoutingWorker routing;
  ExpertWorker experts;
};

}  // namespace

Call::Call(Arena& arena, const Layer& of_layer, const Arguments& given, const Sizes& of_sizes,
           const Plan& by_plan)
    : layer(of_layer),
      arguments(given),
      sizes(of_sizes),
      plan(by_plan),
      tokens{arena.take<int32_t>(sizes.tokens * sizes.top_k),
             arena.take<float>(sizes.tokens * sizes.top_k), arena.take<float>(sizes.tokens),
             layer.kernel.take_a(arena, sizes.tokens, round_up(sizes.dim, layer.kernel.k_step())),
             arena.take<float>(sizes.tokens)} {
  if (plan.splits_router) logits = Kernel::take_c(arena, sizes.tokens, sizes.experts);
}

void run(const Layer& layer, const Arguments& arguments, int top_k, const Context& context) {
  const Sizes sizes{static_cast<int>(arguments.x.shape[0]),
                    top_k,
                    layer.dim,
                    layer.routed().count,
                    layer.routed().hidden,
                    layer.shared().hidden,
                    size_of(layer.kernel.operand()),
                    size_of(layer.kernel.b_type()),
                    !arguments.given,
                    arguments.y.has_value()};
  const int threads = threads_for(context, cost(sizes));
  const Plan plan = moe::plan(sizes, this_cpu(), threads);

  Arena arena;
  const Shared layout(arena, layer, arguments, sizes, plan);
  const Scratch scratch(context, arena.used(), bytes_for<Worker>(layout), threads);
  arena = scratch.shared();
  Shared shared(arena, layer, arguments, sizes, plan);

  const int slab_columns = ceil_div(sizes.dim, plan.slab_cols);
  TaskQueue blocks(ceil_div(sizes.tokens, plan.routing_tokens));
  TaskQueue parts(0);
  TaskQueue slabs(int64_t{slab_columns} * ceil_div(sizes.tokens, plan.slab_tokens));
  parallel(threads, [&](Team team) {
    [[maybe_unused]] const simd::FlushToZero flush;
    Arena own = scratch.of_worker(team.worker);
    Worker worker(own, shared);
    worker.routing.run(team, blocks);
    if (!sizes.runs_experts) return;
    team.barrier();
    if (team.worker == 0) {
      shared.assignment.build();
      parts.resize(std::ssize(shared.assignment.pieces()) * shared.assignment.parts());
    }
    const Kernel::Engaged engaged(layer.kernel);
    team.barrier();
    const int per_piece = shared.assignment.parts();
    parts.drain([&](int64_t task) {
      worker.experts.gate_and_up(static_cast<int>(task / per_piece),
                                 static_cast<int>(task % per_piece));
    });
    team.barrier();
    slabs.drain([&](int64_t task) {
      worker.experts.down(static_cast<int>(task / slab_columns) * plan.slab_tokens,
                          static_cast<int>(task % slab_columns) * plan.slab_cols);
    });
  });
}

}  // namespace tilewright::moe
