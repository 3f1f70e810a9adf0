// The kernel for decoding, which is bound by reading the weights once.
//
// A block takes one band, and its warps take the tiles in turn. Each has a ring of its own, so no
// barrier stands between memory and the tensor cores until the warps' sums are added up.
#pragma once

#include "ops/int4_linear/cuda/inputs.cuh"

namespace tilewright::linear {

// A multiprocessor needs some 20 kB on their way to cover the latency of HBM3, and a layer with few
// outputs gives it only one block. This has 48 kB, and at most 84 KiB of rings.
inline constexpr int kRingWarps = 8, kRingTiles = 4;

// With Wide, it rounds x by itself. Blocks for further rows follow each other, and meet in L2.
template <class C, int Groups, bool Wide>
__global__ void __launch_bounds__(kRingWarps* gpu::kWarp, 2)
    multiply_few_rows(const __grid_constant__ Product p) {
  const int passes = ceil_div(p.rows, Groups * kRowGroup);
  const int first_group = gpu::block_index() % passes * Groups;
  const Band band(p, gpu::block_index() / passes);
  const int lane = gpu::lane_index(), warp = gpu::warp_index();
  const int warps = gpu::block_threads() / gpu::kWarp, tiles = p.tile.count;
  const auto ring = [&](int of_warp, int turn) {
    return gpu::shared_memory() + (turn % kRingTiles * warps + of_warp) * p.tile.bytes;
  };
  const auto fetch_weights = [&](int turn) {
    if (const int tile = turn * warps + warp; tile < tiles) band.fetch(tile, ring(warp, turn));
    gpu::commit_copies();
  };
  std::conditional_t<Wide, WideInputs, Inputs> next[Groups][C::kSlabs] = {};
  const auto fetch_inputs = [&](int tile) {
#pragma unroll
    for (int i = 0; i < Groups * C::kSlabs; ++i) {
      const int group = first_group + i / C::kSlabs, slab = tile * C::kSlabs + i % C::kSlabs;
      auto& to = next[i / C::kSlabs][i % C::kSlabs];
      if constexpr (Wide) {
        to = load_inputs(p, group, slab);
      } else if (group * kRowGroup < p.rows) {
        to = gpu::load(p.rounded + (int64_t{group} * tiles * C::kSlabs + slab) * gpu::kWarp + lane);
      }
    }
  };

#pragma unroll
  for (int turn = 0; turn < kRingTiles; ++turn) fetch_weights(turn);
  fetch_inputs(warp);
  Sums<Groups> sums;
  for (int turn = 0, tile = warp; tile < tiles; ++turn, tile += warps) {
    Inputs x[Groups][C::kSlabs];
#pragma unroll
    for (int i = 0; i < Groups * C::kSlabs; ++i)
      x[i / C::kSlabs][i % C::kSlabs] = rounded(next[i / C::kSlabs][i % C::kSlabs]);
    if (tile + warps < tiles) fetch_inputs(tile + warps);
    gpu::wait_copies<kRingTiles - 1>();
    gpu::sync_warp();
    band.multiply<C>(sums, ring(warp, turn), [&](int group, int slab) { return x[group][slab]; });
    gpu::sync_warp();
    fetch_weights(turn + kRingTiles);
  }

  // Each warp leaves its sums in its first tile.
  static_assert(sizeof sums * gpu::kWarp <= kCodeBytes);
  const auto shared_sums = [&](int of_warp, int i) {
    return reinterpret_cast<Vec<float, 4>*>(ring(of_warp, 0)) + i * gpu::kWarp + lane;
  };
#pragma unroll
  for (int i = 0; i < 2 * Groups; ++i) gpu::store(shared_sums(warp, i), sums.row(i / 2, i % 2));
  gpu::sync_block();
  for (int i = warp; i < 2 * Groups; i += warps) {
    Vec<float, 4> total{};
    for (int other = 0; other < warps; ++other) {
      const Vec<float, 4> part = gpu::load(shared_sums(other, i));
#pragma unroll
      for (int j = 0; j < 4; ++j) total[j] += part[j];
    }
    band.write((first_group + i / 2) * kRowGroup + lane % 4 * 2 + i % 2, total);
  }
}

template <class C, int Groups, bool Wide = false>
void launch_few_rows(const Product& p, gpu::Stream stream) {
  const int warps = lesser(kRingWarps, p.tile.count);
  const gpu::Grid grid{int64_t{p.bands} * ceil_div(p.rows, Groups * kRowGroup), warps * gpu::kWarp,
                       lesser(warps * kRingTiles, p.tile.count) * p.tile.bytes};
  gpu::launch(multiply_few_rows<C, Groups, Wide>, grid, stream, p);
}

}  // namespace tilewright::linear
