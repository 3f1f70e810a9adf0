#include "ops/hstu/plan.h"

#include <algorithm>

namespace tilewright::hstu {
namespace {

// A task of at most half a worker's share leaves the dynamic scheduler room to even out the rest.
bool is_fine_enough(const std::vector<Task>& tasks, int workers) {
  int64_t total = 0;
  int64_t largest = 0;
  for (const Task& task : tasks) {
    total += task.cost;
    largest = std::max<int64_t>(largest, task.cost);
  }
  return workers == 1 || 2 * largest * workers <= total;
}

// Halves the pinned side of `cut` until there are tasks enough for the workers. Each halving
// doubles the packing of the streamed side, so it stops at `smallest`.
std::vector<Task> refine(const Geometry& geometry, Cut& cut, int smallest, int workers) {
  int& side = cut.pinned == Pinned::queries ? cut.queries : cut.keys;
  std::vector<Task> tasks = list_tasks(geometry, cut);
  while (side / 2 >= smallest && !is_fine_enough(tasks, workers)) {
    side /= 2;
    tasks = list_tasks(geometry, cut);
  }
  return tasks;
}

BlockShape block_within(const Geometry& geometry, const PlanRequest& request, const Cut& cut) {
  const BlockShape block = choose_block(request.machine, std::max(geometry.qk_dim, geometry.v_dim),
                                        request.element_bytes);
  return {std::min(block.rows, cut.queries), std::min(block.cols, cut.keys)};
}

}  // namespace

ForwardPlan plan_forward(const Geometry& geometry, const PlanRequest& request) {
  const auto footprint = Footprint::forward(geometry.qk_dim, geometry.v_dim, request.element_bytes);
  const Tile tile = rank_tiles(request.machine, footprint).front();
  Cut cut{Pinned::queries, tile.pinned, tile.streamed};
  BlockShape block = block_within(geometry, request, cut);
  const bool order_follows_block = request.tuning.interleave || request.tuning.swizzle;
  auto tasks =
      refine(geometry, cut, request.machine.min_queries, order_follows_block ? 1 : request.workers);
  block.rows = std::min(block.rows, cut.queries);  // no sum of the forward pass crosses rows
  return {{cut.queries, cut.keys, block},
          {geometry, std::move(tasks), cut.pinned, request.scheduler, request.workers},
          request.tuning};
}

BackwardPlan plan_backward(const Geometry& geometry, const PlanRequest& request, SharedSums sums) {
  const auto footprint =
      Footprint::backward(geometry.qk_dim, geometry.v_dim, request.element_bytes);
  const Tile tile = rank_tiles(request.machine, footprint).front();
  Cut cut{Pinned::keys, tile.streamed, tile.pinned, sums.over_heads};
  const BlockShape block = block_within(geometry, request, cut);
  auto tasks = refine(geometry, cut, block.cols, sums.over_keys ? 1 : request.workers);

  // An even split starts a worker in mid-sequence, where its turns would come only after the
  // previous worker's whole run.
  const bool one_pass = request.tuning.reuse_operands && request.scheduler != Scheduler::even_split;
  BackwardPlan plan{{cut.queries, cut.keys, block},
                    {geometry, std::move(tasks), Pinned::keys, request.scheduler, request.workers},
                    {},
                    one_pass};
  if (!one_pass) {
    plan.query_tasks = {geometry, list_tasks(geometry, {Pinned::queries, cut.queries, cut.keys}),
                        Pinned::queries, request.scheduler, request.workers};
  }
  return plan;
}

double dense_flops(const Geometry& geometry) {
  double pairs = 0;
  for (const Sequence& s : geometry.sequences) pairs += static_cast<double>(s.queries) * s.length;
  return 2 * pairs * geometry.heads * (geometry.qk_dim + geometry.v_dim);
}

}  // namespace tilewright::hstu
