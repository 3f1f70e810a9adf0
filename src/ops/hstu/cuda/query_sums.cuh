// dq, as f32 sums to which every key task adds.
//
// A tile of queries of one head is stored in the order of the registers that hold it: blocks of
// 16 x 8 row by row, in each the four registers, and in each of those the 32 lanes. So every atomic
// instruction covers one whole line, where row-major sums would take eight part-filled sectors.
#pragma once

#include "gpu/warp_tile.cuh"
#include "ops/hstu/cuda/tasks.cuh"

namespace tilewright::hstu::cuda {

// Of a tile's element, within that tile.
constexpr int sum_index(int row, int column, int width) {
  const int block = row / 16 * (width / 8) + column / 8;
  return (block * 4 + row / 8 % 2 * 2 + column % 2) * kWarp + row % 8 * 4 + column % 8 / 2;
}

// Adds a warp's part of the tile, which starts on a block.
template <int Width, int Rows, int Columns>
TILEWRIGHT_DEVICE void add_query_sums(float* tile, int first_row, int first_column,
                                      Accumulator<float, Rows, Columns>& part) {
  float* mine = tile + sum_index(first_row, first_column, Width) + lane_index();
  part.for_each([&](float sum, Cell cell) {
    atomic_add(mine + sum_index(8 * cell.slot, cell.place / 2 * 8 + cell.place % 2, Width), sum);
  });
}

inline constexpr int kRoundingThreads = 256;  // one for each chunk of the smallest tile

// Scales and rounds the sums into dq. A block for each tile and head, and a thread for each chunk
// of 8 columns. A warp takes 8 rows of 4 chunks, which reads whole lines and writes whole sectors.
template <Half T>
__global__ void round_sums(Plan plan, const float* sums, int heads, int width, float scale,
                           MutableRows dq) {
  const int slot = block_index() / heads, head = block_index() % heads, size = plan.tiling.queries;
  const QueryTile tile = load(plan.query_tiles + slot);
  if (tile.rows == 0) return;
  const Sequence sequence = load(plan.sequences + tile.sequence);
  const int64_t token =
      sequence.query_row + (slot - first_slot(tile.sequence, sequence.query_row, size)) * size;
  scale *= plan.peak_scale(tile.sequence);
  sums += int64_t{block_index()} * size * width;
  for (int chunk = thread_index(); chunk < size * width / 8; chunk += kRoundingThreads) {
    const int row = chunk / width * 8 + chunk % 8, column = chunk % width / 8 * 8;
    if (row >= tile.rows || column >= dq.columns) continue;
    const auto even = load<4>(sums + sum_index(row, column, width));
    const auto odd = load<4>(sums + sum_index(row, column + 1, width));
    Vec<float, 8> values;
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = scale * (i % 2 == 0 ? even : odd)[i / 2];
    store(dq.at<T>(token + row, head) + column, narrow<T>(values));
  }
}

}  // namespace tilewright::hstu::cuda
