// The kernel for prompts, which is bound by the tensor cores.
//
// A block takes 4 bands by 64 rows. Its warps share the rows, and each expands only its own band.
#pragma once

#include "ops/int4_linear/cuda/band.cuh"

namespace tilewright::linear {

// Scaled and unscaled sums of 8 groups are 128 registers, so a multiprocessor holds two such
// blocks. Three stages let both have their shared memory on an A100, and one on the smallest sm_86.
inline constexpr int kBlockBands = 4, kBlockGroups = 8, kStages = 3;

// A stage is x as [groups][slabs][lanes], and then a tile for each band.
template <class C>
inline constexpr int kStageInputBytes = kBlockGroups * C::kSlabs * gpu::kWarp * sizeof(Inputs);

// Blocks for further rows follow each other, so the weights come from memory once.
template <class C>
__global__ void __launch_bounds__(kBlockBands* gpu::kWarp, 2)
    multiply_many_rows(const __grid_constant__ Product p) {
  const int passes = ceil_div(p.rows, kBlockGroups * kRowGroup), tiles = p.tile.count;
  const int lane = gpu::lane_index(), warp = gpu::warp_index();
  const int first_group = gpu::block_index() % passes * kBlockGroups;
  const int number = gpu::block_index() / passes * kBlockBands + warp;
  const bool has_band = number < p.bands;
  const Band band(p, has_band ? number : 0);

  const auto stage = [&](int tile) {
    return gpu::shared_memory() +
           tile % kStages * (kStageInputBytes<C> + kBlockBands * p.tile.bytes);
  };
  const auto inputs = [&](int tile, int group, int slab) {
    return reinterpret_cast<Inputs*>(stage(tile)) + (group * C::kSlabs + slab) * gpu::kWarp + lane;
  };
  const auto weights = [&](int tile) {
    return stage(tile) + kStageInputBytes<C> + warp * p.tile.bytes;
  };
  const auto fetch = [&](int tile) {
    if (tile < tiles) {
      if (has_band) band.fetch(tile, weights(tile));
#pragma unroll
      for (int first = 0; first < kBlockGroups; first += kBlockBands) {
        const int64_t group = first_group + first + warp;
        const Inputs* from = p.rounded + (group * tiles + tile) * C::kSlabs * gpu::kWarp + lane;
#pragma unroll
        for (int slab = 0; slab < C::kSlabs; ++slab) {
          gpu::copy_async(inputs(tile, first + warp, slab), from + slab * gpu::kWarp,
                          group * kRowGroup < p.rows ? gpu::kVectorBytes : 0);
        }
      }
    }
    gpu::commit_copies();
  };

#pragma unroll
  for (int tile = 0; tile < kStages - 1; ++tile) fetch(tile);
  Sums<kBlockGroups> sums;
  for (int tile = 0; tile < tiles; ++tile) {
    gpu::wait_copies<kStages - 2>();
    gpu::sync_block();
    fetch(tile + kStages - 1);
    if (!has_band) continue;
    band.multiply<C>(sums, weights(tile),
                     [&](int group, int slab) { return gpu::load(inputs(tile, group, slab)); });
  }
  if (!has_band) return;
#pragma unroll
  for (int i = 0; i < 2 * kBlockGroups; ++i)
    band.write((first_group + i / 2) * kRowGroup + lane % 4 * 2 + i % 2, sums.row(i / 2, i % 2));
}

inline int64_t blocks_for_many_rows(const Product& p) {
  return ceil_div<int64_t>(p.bands, kBlockBands) * ceil_div(p.rows, kBlockGroups * kRowGroup);
}

template <class C>
void launch_many_rows(const Product& p, gpu::Stream stream) {
  const int stage_bytes = kStageInputBytes<C> + kBlockBands * p.tile.bytes;
  const gpu::Grid grid{blocks_for_many_rows(p), kBlockBands * gpu::kWarp,
                       lesser(kStages, p.tile.count) * stage_bytes};
  gpu::launch(multiply_many_rows<C>, grid, stream, p);
}

}  // namespace tilewright::linear
