#include "ops/attention/gpu_plan.h"

#include <algorithm>

namespace tilewright::attention {
namespace {

// Lone tokens are cut until a call has about this many blocks, four to each multiprocessor of an
// H100. Parts grow by a page of keys, and one warp merges at most kMaxGpuParts of them.
constexpr int kLoneBlocks = 512, kMaxGpuParts = 128;

// Adds a segment's tasks, given one that has all its rows.
class Cutter {
 public:
  Cutter(GpuPlan& plan, const CacheLayer& cache, int group, int64_t lone_tokens)
      : plan_(plan), cache_(cache), group_(group) {
    const int64_t blocks = lone_tokens * cache.heads * ceil_div(group, kWarpRows);
    most_parts_ = std::clamp(static_cast<int>(kLoneBlocks / greater(blocks, 1)), 1, kMaxGpuParts);
  }

  // The last rows see the most keys, so they go first.
  void add_prompt(const GpuTask& all) {
    const int step = kHeadShapes[plan_.shape].prompt.row_warps * kWarpRows;
    for (int first = round_down(all.rows - 1, step); first >= 0; first -= step)
      plan_.prompts.push_back(some_rows(all, first, step));
  }

  void add_lone(const GpuTask& all) {
    for (int first = 0; first < all.rows; first += kWarpRows) {
      GpuTask task = some_rows(all, first, kWarpRows);
      const int end = task.key_end, keys = end - task.key_begin;
      const int step = round_up(ceil_div(keys, most_parts_), kPageTokens);
      const int parts = ceil_div(keys, step);
      if (parts > 1) plan_.merges.push_back({task.row, first, task.rows, partials_, parts});
      for (; task.key_begin < end; task.key_begin += step) {
        task.key_end = lesser(task.key_begin + step, end);
        if (parts > 1) task.partial = partials_++;
        plan_.lones.push_back(task);
      }
    }
    plan_.partial_rows = int64_t{partials_} * cache_.heads * partial_rows_of(group_);
  }

 private:
  GpuTask some_rows(GpuTask task, int first, int most) const {
    task.first = first;
    task.rows = lesser(most, task.rows - first);
    task.key_begin = round_down(
        static_cast<int>(cache_.first_visible(task.position + first / group_)), kTileKeys);
    task.key_end = task.position + (first + task.rows - 1) / group_ + 1;
    return task;
  }

  GpuPlan& plan_;
  const CacheLayer& cache_;
  int group_, most_parts_, partials_ = 0;
};

}  // namespace

int head_shape_for(int key_dim, int value_dim) {
  const auto* shape = std::ranges::find_if(kHeadShapes, [&](const HeadShape& s) {
    return key_dim <= s.key_dim && value_dim <= s.value_dim;
  });
  if (shape == kHeadShapes.end()) {
    check.fail(Error::Kind::unsupported, "on a GPU, a head must have at most ",
               kHeadShapes.back().key_dim, " for keys and ", kHeadShapes.back().value_dim,
               " for values, got ", key_dim, " and ", value_dim);
  }
  return static_cast<int>(shape - kHeadShapes.begin());
}

GpuPlan::GpuPlan(const CacheLayer& cache, std::span<const Segment> segments,
                 const Operands& operands)
    : shape(head_shape_for(cache.key_dim, cache.value_dim)) {
  const int group = operands.heads / cache.heads;
  Cutter cutter(*this, cache, group, std::ranges::count(segments, 1, &Segment::count));
  for (const Segment& segment : segments) {
    if (segment.count == 0) continue;
    const auto page_of = [&](int64_t at) { return cache.keys(segment.page_of(at), 0).data; };
    const int64_t origin = round_down(cache.first_visible(segment.position), kPageTokens);
    const GpuTask all{.pages = static_cast<int>(pages.size()),
                      .row = segment.row,
                      .position = static_cast<int>(segment.position - origin),
                      .first = 0,
                      .rows = segment.count * group,
                      .key_begin = 0,
                      .key_end = 0,
                      .partial = -1};
    segment.count == 1 ? cutter.add_lone(all) : cutter.add_prompt(all);
    for (int64_t at = origin; at < segment.position + segment.count; at += kPageTokens)
      pages.push_back(page_of(at));
    for (int i = 0; operands.k.data != nullptr && i < segment.count; ++i) {
      const int64_t at = segment.position + i;
      appends.push_back({page_of(at), static_cast<int>(at % kPageTokens), segment.row + i});
    }
  }
}

int64_t gpu_scratch_bytes(const CacheLayer& cache, int heads, int rows) {
  const int group = heads / cache.heads;
  const int64_t tasks = int64_t{rows} * ceil_div(group, kWarpRows) + kLoneBlocks;
  return int64_t{4} * kLoneBlocks * partial_rows_of(group) * (gpu_pitch(cache.value_dim) + 1) +
         tasks * static_cast<int64_t>(sizeof(GpuTask) + sizeof(GpuMerge) + sizeof(GpuAppend));
}

}  // namespace tilewright::attention
