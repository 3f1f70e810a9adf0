// The two biases of one tile, in shared memory. They are the first value of the scores' sums.
#pragma once

#include <numbers>

#include "gpu/warp_tile.cuh"
#include "ops/hstu/cuda/arguments.cuh"
#include "ops/hstu/time_buckets.h"

namespace tilewright::hstu::cuda {

// Where a tile lies.
struct TilePlace {
  int sequence, head;
  Interval positions, keys;
};

// Kept for the life of a block.
class BucketTable {
 public:
  template <int Threads>
  TILEWRIGHT_DEVICE void load(const Biases& in) {
    if (!in.ts_w) return;
    for (int bucket = thread_index(); bucket < kTimeBuckets; bucket += Threads) {
      store(last_distances_ + bucket, gpu::load(in.last_distances + bucket));
      store(weights_ + bucket, real_at(in.ts_w, lesser(bucket, in.last_bucket)));
    }
  }

  // A float's bits are its base-2 logarithm, less at most 0.09. With the factor rounded down too,
  // the guess is short by less than half a bucket, and one comparison makes it exact.
  TILEWRIGHT_DEVICE int bucket(int64_t a, int64_t b) const {
    constexpr int kPerOctave = static_cast<int>(256 * std::numbers::ln2 / kBucketWidth);
    const uint64_t distance = static_cast<uint64_t>(greater(a, b)) - lesser(a, b);
    const int bits = bits_as<int>(fmaxf(static_cast<float>(distance), 1)) - bits_as<int>(1.0F);
    const int guess = (bits >> 15) * kPerOctave >> 16;  // both factors are in 256ths
    return guess + (distance > gpu::load(last_distances_ + guess));
  }

  TILEWRIGHT_DEVICE float weight(int bucket) const { return gpu::load(weights_ + bucket); }

 private:
  uint64_t last_distances_[kTimeBuckets];
  float weights_[kTimeBuckets];
};

template <Half T, int Queries, int Keys>
class BiasTile {
 public:
  // The caller commits, waits and synchronises.
  template <int Threads>
  TILEWRIGHT_DEVICE void load_async(const Biases& in, const TilePlace& tile) {
    if (in.dense.data != nullptr) load_dense<Threads>(in, tile);
    if (in.ts_w) load_times<Threads>(in, tile);
  }

  // For a warp's scores from [first_row][0]. Their rows are queries, or if Transposed, keys.
  template <bool Transposed, int Rows, int Columns>
  TILEWRIGHT_DEVICE void start(Accumulator<float, Rows, Columns>& scores, const Biases& in,
                               const BucketTable& table, int first_row) {
    if (in.dense.data != nullptr) {
      // A factor's elements lie in the same lanes as a sum's.
      const auto dense = load_operand<Rows, Columns>(
          TileView<T, Keys, Transposed>{dense_.view().first_row, 0}.from(first_row, 0));
      scores.for_each([&](float& score, Cell cell) {
        const auto pair = bits_as<Vec<T, 2>>(dense.matrices[cell.slot][cell.place / 2]);
        score = widen(pair[cell.place % 2]);
      });
    }
    if (!in.ts_w) return;
    scores.for_each([&](float& score, Cell cell) {
      const int query = Transposed ? cell.column : first_row + cell.row;
      const int key = Transposed ? first_row + cell.row : cell.column;
      const float by_time = table.weight(bucket(table, query, key));
      score += by_time + load(by_diagonal_ + (key - query + Queries - 1));
    });
  }

  TILEWRIGHT_DEVICE int bucket(const BucketTable& table, int query, int key) const {
    const int64_t query_time = load(query_times_ + query);
    return table.bucket(query_time, load(key_times_ + key));
  }

  // The entry of pos_w for a diagonal of the tile, counted from its lower left corner.
  static TILEWRIGHT_DEVICE int64_t offset_entry(const Biases& in, const TilePlace& tile,
                                                int diagonal) {
    return in.max_seq_len - 1 + tile.keys.begin - tile.positions.begin + diagonal - (Queries - 1);
  }

  static constexpr int kDiagonals = Queries + Keys - 1;

 private:
  template <int Threads>
  TILEWRIGHT_DEVICE void load_dense(const Biases& in, const TilePlace& tile) {
    const T* corner =
        in.dense.at<T>(tile.sequence, tile.head, tile.positions.begin, tile.keys.begin);
    const int64_t stride = in.dense.stride;
    const int rows = tile.positions.size(), columns = tile.keys.size();
    if (in.dense_is_aligned)
      return dense_.template load_async<Threads>(corner, stride, rows, columns);
    // A thread keeps its key, and has eight loads in flight before it stores the first.
    constexpr int kBatch = 8, kStep = Threads / Keys;
    static_assert(Queries % (kBatch * kStep) == 0);
    const int key = static_cast<unsigned>(thread_index()) % Keys;
#pragma unroll 1
    for (int first = thread_index() / Keys; first < Queries; first += kBatch * kStep) {
      T cells[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int row = first + i * kStep;
        cells[i] = row < rows && key < columns ? load(corner + row * stride + key) : T{};
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) store(dense_.at(first + i * kStep, key), cells[i]);
    }
  }

  // Rows and keys past the sequence's end repeat its last, so no unused entry of a table is read.
  template <int Threads>
  TILEWRIGHT_DEVICE void load_times(const Biases& in, const TilePlace& tile) {
#pragma unroll 1
    for (int i = thread_index(); i < Queries; i += Threads) {
      // A query is placed at the time of the event that it predicts: the next one.
      const int next = lesser(tile.positions.begin + i + 1, tile.positions.end);
      store(query_times_ + i, in.timestamps.at(tile.sequence, lesser(in.max_seq_len - 1, next)));
    }
#pragma unroll 1
    for (int j = thread_index(); j < Keys; j += Threads) {
      const int key = lesser(tile.keys.begin + j, tile.keys.end - 1);
      store(key_times_ + j, in.timestamps.at(tile.sequence, key));
    }
    const int first = Queries - tile.positions.size(), last = Queries + tile.keys.size() - 2;
#pragma unroll 1
    for (int d = thread_index(); d < kDiagonals; d += Threads) {
      store(by_diagonal_ + d,
            real_at(in.pos_w, offset_entry(in, tile, lesser(greater(d, first), last))));
    }
  }

  SharedTile<T, Queries, Keys> dense_;
  int64_t query_times_[Queries];
  int64_t key_times_[Keys];
  float by_diagonal_[kDiagonals];
};

// A member of shared memory that only the general kernels have.
template <bool General, class Member>
using IfGeneral = std::conditional_t<General, Member, std::byte>;

}  // namespace tilewright::hstu::cuda
