#include "ops/hstu/schedule.h"

#include <algorithm>
#include <queue>
#include <span>
#include <utility>

namespace tilewright::hstu {
namespace {

// The number of tiles that are not empty, for each block of the pinned side.
void count_tiles(const Mask& mask, const Sequence& sequence, const Cut& cut,
                 std::vector<int>& costs) {
  const int query_tiles = ceil_div(sequence.queries, cut.queries);
  const bool by_query = cut.pinned == Pinned::queries;
  costs.assign(by_query ? query_tiles : ceil_div(sequence.length, cut.keys), 0);
  for (int i = 0; i < query_tiles; ++i) {
    const Cover cover = mask.cover(piece(sequence.queries, cut.queries, i));
    const Interval tiles = cover.tiles(cut.keys);
    for (int j = tiles.begin; j < tiles.end; ++j) {
      if (cover.touches(piece(sequence.length, cut.keys, j))) ++costs[by_query ? i : j];
    }
  }
}

void sort_by(std::span<Task> tasks, const auto& key) { std::ranges::stable_sort(tasks, {}, key); }

void deal_to_least_loaded(std::span<Task> tasks, int workers) {
  using Load = std::pair<int64_t, int>;  // summed cost, worker
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (int worker = 0; worker < workers; ++worker) loads.emplace(0, worker);
  for (Task& task : tasks) {
    const auto [load, worker] = loads.top();
    loads.pop();
    loads.emplace(load + task.cost, worker);
    task.worker = worker;
  }
}

}  // namespace

std::vector<Task> list_tasks(const Geometry& geometry, const Cut& cut) {
  const int span = cut.join_heads ? geometry.heads : 1;
  std::vector<Task> tasks;
  std::vector<int> costs;
  for (int b = 0; b < std::ssize(geometry.sequences); ++b) {
    count_tiles(geometry.mask(b), geometry.sequences[b], cut, costs);
    for (int block = 0; block < std::ssize(costs); ++block) {
      for (int head = 0; head < geometry.heads; head += span) {
        tasks.push_back({b, block, {head, head + span}, costs[block] * span, 0});
      }
    }
  }
  return tasks;
}

Schedule::Schedule(const Geometry& geometry, std::vector<Task> tasks, Pinned pinned,
                   Scheduler scheduler, int workers)
    : tasks_(std::move(tasks)), scheduler_(scheduler) {
  const auto storage_order = [](const Task& t) { return std::pair(t.sequence, t.heads.begin); };
  const auto longest_first = [&](const Task& t) {
    return std::pair(-geometry.sequences[t.sequence].length, t.sequence);
  };
  if (scheduler == Scheduler::dynamic) {
    // Under a causal mask, ascending key blocks are costliest first anyway.
    sort_by(tasks_, [&](const Task& t) {
      return std::pair(longest_first(t), pinned == Pinned::queries ? -t.cost : t.block);
    });
    deal_to_least_loaded(tasks_, workers);
    return;
  }
  if (keeps_storage_order(scheduler)) {
    sort_by(tasks_, storage_order);
  } else {
    sort_by(tasks_, [&](const Task& t) { return std::pair(longest_first(t), t.heads.begin); });
  }
  Place place{.pair = -1, .block = 0, .index = 0, .tasks = std::ssize(tasks_)};
  for (Task& task : tasks_) {
    if (task.block == 0) ++place.pair;
    place.block = task.block;
    task.worker = fixed_worker(scheduler, place, workers);
    ++place.index;
  }
}

}  // namespace tilewright::hstu
