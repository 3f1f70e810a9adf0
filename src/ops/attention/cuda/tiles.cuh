// The kernel that takes a block of rows through its keys with a running softmax, in f32.
//
// A warp keeps 16 rows of queries and of sums in registers. Wide heads do not fit there, so warps
// take slices of the columns, and add their shares of the scores through shared memory. A tile's
// values arrive while its keys are multiplied, and the next keys while its values are.
#pragma once

#include <cfloat>

#include "gpu/warp_tile.cuh"
#include "ops/attention/cuda/arguments.cuh"

namespace tilewright::attention {

using Scores = gpu::Accumulator<float, kWarpRows, kTileKeys>;

template <int Shape, bool Lone>
struct Tiles {
  static constexpr HeadShape kHead = kHeadShapes[Shape];
  static constexpr int kRowWarps = (Lone ? kHead.lone : kHead.prompt).row_warps;
  static constexpr int kSlices = (Lone ? kHead.lone : kHead.prompt).slices;
  static constexpr int kThreads = kRowWarps * kSlices * gpu::kWarp;
  static constexpr int kKeyColumns = kHead.key_dim / kSlices;
  static constexpr int kValueColumns = kHead.value_dim / kSlices;

  gpu::SharedTile<BFloat16, kTileKeys, kKeyColumns> keys[kSlices];
  gpu::SharedTile<BFloat16, kTileKeys, kValueColumns> values[kSlices];
  Vec<float, 4> scores[kSlices > 1 ? kRowWarps : 1][kSlices][kTileKeys / 8][gpu::kWarp];
};

// Of a lane's two rows.
struct Softmax {
  // Turns scores into weights, and brings the sums so far to the same scale. A row's first key here
  // lies `distance` before its token.
  template <class Sums>
  TILEWRIGHT_DEVICE void weigh(Scores& scores, Sums& sums, const int (&distance)[2],
                               const Arguments& a) {
    scores.for_each([&](float& score, gpu::Cell cell) {
      const auto age = static_cast<unsigned>(distance[cell.slot] - cell.column);  // huge if ahead
      score = age < static_cast<unsigned>(a.window) ? score * a.gain : -INFINITY;
    });
    float fade[2];
#pragma unroll
    for (int slot = 0; slot < 2; ++slot) {
      const float before = largest[slot];
      largest[slot] =
          fmaxf(before, scores.reduce_row(slot, [](float x, float y) { return fmaxf(x, y); }));
      fade[slot] = gpu::fast_exp2(before - largest[slot]);
      total[slot] *= fade[slot];
    }
    scores.for_each([&](float& score, gpu::Cell cell) {
      score = gpu::fast_exp2(score - largest[cell.slot]);
      total[cell.slot] += score;
    });
    sums.for_each([&](float& sum, gpu::Cell cell) { sum *= fade[cell.slot]; });
  }

  float largest[2] = {-FLT_MAX, -FLT_MAX};  // finite, for rows that have seen no key yet
  float total[2] = {};                      // of this lane's weights alone
};

template <int Columns>
TILEWRIGHT_DEVICE auto load_queries(const Arguments& a, const GpuTask& task, int head,
                                    int first_row, int first_column) {
  gpu::Operand<BFloat16, kWarpRows, Columns> queries;
#pragma unroll
  for (int slot = 0; slot < 2; ++slot) {
    const int row = first_row + 8 * slot + gpu::lane_index() / 4;
    const float* from = a.at(a.q, a.key_dim, task.row, head, task.first + row);
#pragma unroll
    for (int i = 0; i < Columns / 8; ++i) {
      const auto pair = load_floats<2>(from, first_column + 8 * i + gpu::lane_index() % 4 * 2,
                                       row < task.rows ? a.key_dim : 0);
      queries.matrices[slot][i] = gpu::pack<BFloat16>(pair[0], pair[1]);
    }
  }
  return queries;
}

template <int Columns>
TILEWRIGHT_DEVICE void store_means(const Arguments& a, const GpuTask& task, int head, int first_row,
                                   int first_column, const Softmax& softmax,
                                   const gpu::Accumulator<float, kWarpRows, Columns>& sums) {
  const int t = gpu::lane_index() % 4;
#pragma unroll
  for (int slot = 0; slot < 2; ++slot) {
    const float total = gpu::sum_of_lanes(softmax.total[slot], 4);
    const float share = gpu::fast_reciprocal(total);
    const int row = first_row + 8 * slot + gpu::lane_index() / 4;
    if (row >= task.rows) continue;
    float* to = a.at(a.out, a.value_dim, task.row, head, task.first + row);
    if (task.partial >= 0) {
      const int64_t place = a.partial_row(task.partial, head, row);
      to = a.means + place * a.value_pitch;
      if (first_column + t == 0) gpu::store(a.logs + place, softmax.largest[slot] + log2f(total));
    }
#pragma unroll
    for (int i = 0; i < Columns / 8; ++i) {
      store_floats<2>(to, first_column + 8 * i + 2 * t, a.value_dim,
                      {share * sums.at(slot, 2 * i), share * sums.at(slot, 2 * i + 1)});
    }
  }
}

// Starts to copy `rows` rows into the tile of each slice. SharedTile::load_async is unrolled, and
// would keep every chunk's addresses in registers, which the widest slices cannot spare.
template <int Threads, int Columns, int Slices>
TILEWRIGHT_DEVICE void fetch(gpu::SharedTile<BFloat16, kTileKeys, Columns> (&tiles)[Slices],
                             const BFloat16* from, int pitch, int rows, Site site = {}) {
  constexpr unsigned kChunk = gpu::kVector<BFloat16>, kPerRow = Columns / kChunk;
#pragma unroll 1
  for (unsigned chunk = gpu::thread_index(); chunk < kTileKeys * kPerRow; chunk += Threads) {
    const int row = chunk / kPerRow, column = chunk % kPerRow * kChunk;
#pragma unroll
    for (int i = 0; i < Slices; ++i) {
      const int at = i * Columns + column;
      gpu::copy_async(tiles[i].at(row, column), from + (row * pitch + at),
                      row < rows && at < pitch ? gpu::kVectorBytes : 0, site);
    }
  }
  gpu::commit_copies();
}

template <class T>
__global__ void __launch_bounds__(T::kThreads)
    attend_in_tiles(const __grid_constant__ Arguments a, const GpuTask* tasks) {
  T& shared = gpu::shared_as<T>();
  const auto load_task = [&] { return gpu::load(tasks + gpu::block_index() / a.heads); };
  const GpuTask task = load_task();
  const int head = gpu::block_index() % a.heads, lane = gpu::lane_index();
  const int row_warp = gpu::warp_index() / T::kSlices, slice = gpu::warp_index() % T::kSlices;
  const int first_row = row_warp * kWarpRows;
  const auto page_of = [&](int key) { return gpu::load(a.pages + task.pages + key / kPageTokens); };
  const auto fetch_keys = [&](std::byte* page, int key) {
    fetch<T::kThreads>(shared.keys, a.keys(page, head, key % kPageTokens), a.key_pitch,
                       task.key_end - key);
  };

  std::byte* page = page_of(task.key_begin);
  fetch_keys(page, task.key_begin);
  const auto queries =
      load_queries<T::kKeyColumns>(a, task, head, first_row, slice * T::kKeyColumns);
  const auto position_of = [&](int row) { return task.position + (task.first + row) / a.group; };
  const int positions[2] = {position_of(first_row + lane / 4),
                            position_of(first_row + lane / 4 + 8)};
  // The keys that any row of this warp sees.
  const int seen_begin = position_of(first_row) - a.window + 1;
  const int seen_end = first_row < task.rows ? position_of(first_row + kWarpRows - 1) + 1 : 0;

  gpu::Accumulator<float, kWarpRows, T::kValueColumns> sums;
  Softmax softmax;
  for (int key = task.key_begin; key < task.key_end; key += kTileKeys) {
    const int next = key + kTileKeys;
    const bool works = key < seen_end && next > seen_begin;
    gpu::wait_copies();
    gpu::sync_block();
    fetch<T::kThreads>(shared.values, a.values(page, head, key % kPageTokens), a.value_pitch,
                       task.key_end - key);
    if (next < task.key_end && next % kPageTokens == 0) page = page_of(next);
    Scores scores;
    if (works) {
      gpu::multiply<T::kKeyColumns>(scores, queries, shared.keys[slice].view());
#pragma unroll
      for (int j = 0; T::kSlices > 1 && j < kTileKeys / 8; ++j) {
        gpu::store(&shared.scores[row_warp][slice][j][lane],
                   gpu::bits_as<Vec<float, 4>>(scores.blocks[0][j]));
      }
    }

    gpu::wait_copies();
    gpu::sync_block();
    if (next < task.key_end) fetch_keys(page, next);
    if (!works) continue;
    if constexpr (T::kSlices > 1) {  // in the same order in every warp, for the same weights
      scores = {};
#pragma unroll
      for (int i = 0; i < T::kSlices * kTileKeys / 8; ++i) {
        const int j = i / T::kSlices;
        const Vec<float, 4> share = gpu::load(&shared.scores[row_warp][i % T::kSlices][j][lane]);
#pragma unroll
        for (int e = 0; e < 4; ++e) scores.blocks[0][j][e] += share[e];
      }
    }
    softmax.weigh(scores, sums, {positions[0] - key, positions[1] - key}, a);
    gpu::multiply<kTileKeys>(sums, gpu::as_operand<BFloat16>(scores),
                             shared.values[slice].transposed());
  }
  // Loaded again, since the widest slices have no registers to keep it in.
  store_means(a, load_task(), head, first_row, slice * T::kValueColumns, softmax, sums);
}

}  // namespace tilewright::attention
