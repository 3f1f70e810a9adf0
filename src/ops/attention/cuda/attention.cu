// A call's launches: its tables, new keys and values into their pages, the tiles, and the merging.
#include <climits>
#include <numbers>
#include <tuple>
#include <utility>

#include "ops/attention/cuda/entry.h"
#include "ops/attention/cuda/tiles.cuh"

namespace tilewright::attention {
namespace {

constexpr int kSmallWarps = 4;  // of a block whose warps work alone

TILEWRIGHT_DEVICE int64_t warp_of_grid() {
  return int64_t{gpu::block_index()} * kSmallWarps + gpu::warp_index();
}

gpu::Grid grid_of(int64_t warps) {
  return {ceil_div(warps, kSmallWarps), kSmallWarps * gpu::kWarp};
}

// A warp for each head of each token.
__global__ void __launch_bounds__(kSmallWarps* gpu::kWarp)
    append(const __grid_constant__ Arguments a, const GpuAppend* tokens, int64_t warps) {
  if (warp_of_grid() >= warps) return;
  const GpuAppend token = gpu::load(tokens + warp_of_grid() / a.heads);
  const auto head = static_cast<int>(warp_of_grid() % a.heads);
  const auto put = [&](BFloat16* to, matrix::BlockC from, int dim) {
    const float* row = from.data + token.row * from.stride + head * dim;
    for (int i = 4 * gpu::lane_index(); i < gpu_pitch(dim); i += 4 * gpu::kWarp)
      gpu::store(to + i, gpu::narrow<BFloat16>(load_floats<4>(row, i, dim)));
  };
  put(a.keys(token.page, head, token.slot), a.k, a.key_dim);
  put(a.values(token.page, head, token.slot), a.v, a.value_dim);
}

constexpr int kMergeColumns = 4 * gpu::kWarp;

// A warp for each stretch of columns, of each row, of each head, of each merge.
__global__ void __launch_bounds__(kSmallWarps* gpu::kWarp)
    merge_parts(const __grid_constant__ Arguments a, const GpuMerge* merges, int64_t warps) {
  if (warp_of_grid() >= warps) return;
  const int stretches = ceil_div(a.value_dim, kMergeColumns), rows = partial_rows_of(a.group);
  const auto index = static_cast<int>(warp_of_grid()), lane = gpu::lane_index();
  const int column = index % stretches * kMergeColumns + 4 * lane;
  const int row = index / stretches % rows, head = index / stretches / rows % a.heads;
  const GpuMerge merge = gpu::load(merges + index / stretches / rows / a.heads);
  if (row >= merge.rows || column >= a.value_dim) return;

  float largest = -FLT_MAX, total = 0;
  Vec<float, 4> sums{};
#pragma unroll 8  // loads in flight
  for (int part = 0; part < merge.parts; ++part) {
    const int64_t place = a.partial_row(merge.partial + part, head, row);
    const float log = gpu::load(a.logs + place), before = largest;
    const Vec<float, 4> means = gpu::load<4>(a.means + place * a.value_pitch + column);
    largest = fmaxf(before, log);
    const float fade = gpu::fast_exp2(before - largest), weight = gpu::fast_exp2(log - largest);
    total = total * fade + weight;
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] = sums[i] * fade + weight * means[i];
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) sums[i] *= gpu::fast_reciprocal(total);
  store_floats(a.at(a.out, a.value_dim, merge.row, head, merge.first + row), column, a.value_dim,
               sums);
}

template <bool Lone, int Shape = 0>
void launch_tiles(int shape, const Arguments& a, const GpuTask* tasks, int64_t count,
                  gpu::Stream stream) {
  if constexpr (Shape < kHeadShapes.size()) {
    if (shape != Shape) return launch_tiles<Lone, Shape + 1>(shape, a, tasks, count, stream);
    using T = Tiles<Shape, Lone>;
    gpu::launch(attend_in_tiles<T>, {count * a.heads, T::kThreads, sizeof(T)}, stream, a, tasks);
  }
}

// Sends tables together, since each upload costs a launch. All but the last keep the alignment.
template <class... T>
std::tuple<const T*...> upload_together(gpu::Call& call, const std::vector<T>&... tables) {
  std::vector<std::byte> all;
  const auto add = [&](std::span<const std::byte> bytes) {
    all.insert(all.end(), bytes.begin(), bytes.end());
  };
  (add(std::as_bytes(std::span(tables))), ...);
  const std::byte* next = call.upload(all);
  return {reinterpret_cast<const T*>(std::exchange(next, next + tables.size() * sizeof(T)))...};
}

}  // namespace

void tilewright_cuda_attention(const CacheLayer& cache, const GpuPlan& plan,
                               const Operands& operands, gpu::Call& call) {
  const auto [appends, prompts, lones, merges, pages] =
      upload_together(call, plan.appends, plan.prompts, plan.lones, plan.merges, plan.pages);
  const int value_pitch = gpu_pitch(cache.value_dim);
  auto* partials = call.scratch<float>(plan.partial_rows * (value_pitch + 1));
  const Arguments a{.q = operands.q,
                    .k = operands.k,
                    .v = operands.v,
                    .out = operands.out,
                    .heads = cache.heads,
                    .group = operands.heads / cache.heads,
                    .key_dim = cache.key_dim,
                    .value_dim = cache.value_dim,
                    .key_pitch = gpu_pitch(cache.key_dim),
                    .value_pitch = value_pitch,
                    .window = cache.window > 0 ? cache.window : INT_MAX,
                    .gain = operands.scale * std::numbers::log2e_v<float>,
                    .pages = pages,
                    .means = partials,
                    .logs = partials + plan.partial_rows * value_pitch};

  const int64_t appending = std::ssize(plan.appends) * a.heads;
  gpu::launch(append, grid_of(appending), call.stream(), a, appends, appending);
  launch_tiles<false>(plan.shape, a, prompts, std::ssize(plan.prompts), call.stream());
  launch_tiles<true>(plan.shape, a, lones, std::ssize(plan.lones), call.stream());
  const int64_t merging = std::ssize(plan.merges) * a.heads * partial_rows_of(a.group) *
                          ceil_div(a.value_dim, kMergeColumns);
  gpu::launch(merge_parts, grid_of(merging), call.stream(), a, merges, merging);
}

}  // namespace tilewright::attention
