// The gradients of the biases, from a tile's unrounded g in shared memory.
#pragma once

#include "ops/hstu/cuda/bias.cuh"
#include "ops/hstu/cuda/kernels.cuh"

namespace tilewright::hstu::cuda {

template <Half T, int Queries, int Keys, int Threads>
class BiasGradients {
 public:
  using Tile = BiasTile<T, Queries, Keys>;

  TILEWRIGHT_DEVICE void clear() {
    for (int i = thread_index(); i < kTimeBuckets; i += Threads) store(by_bucket_ + i, 0.0F);
  }

  // A warp's part, whose rows are keys. A barrier must follow.
  template <int Rows>
  TILEWRIGHT_DEVICE void put(Accumulator<float, Rows, Queries>& g, int first_key, float scale) {
    g.for_each([&](float value, Cell cell) {
      store(&g_[cell.column][first_key + cell.row], value * scale);
    });
  }

  TILEWRIGHT_DEVICE void add(const BiasSums& sums, const Biases& in, const TilePlace& place,
                             const Tile& tile, const BucketTable& table) {
    if (sums.dense.data != nullptr) add_dense(sums.dense, place);
    if (sums.by_offset != nullptr) add_diagonals(sums, in, place, tile, table);
  }

  // After a task's last tile and a barrier. Sums over tasks are in f64, having very many terms.
  TILEWRIGHT_DEVICE void flush(const BiasSums& sums, const Biases& in) {
    if (sums.by_bucket == nullptr) return;
    for (int i = thread_index(); i < kTimeBuckets; i += Threads) {
      const float sum = load(by_bucket_ + i);
      if (sum != 0) atomic_add(sums.by_bucket + lesser(i, in.last_bucket), sum);
    }
    clear();
  }

 private:
  TILEWRIGHT_DEVICE void add_dense(const BasicSquares<std::byte>& to, const TilePlace& place) {
    const int key = thread_index() % Keys, column = place.keys.begin + key;
    if (column >= place.keys.end) return;
    for (int query = thread_index() / Keys; query < place.positions.size();
         query += Threads / Keys) {
      const float g = load(&g_[query][key]);
      const int row = place.positions.begin + query;
      if (to.head_stride == 0) {
        atomic_add(to.at<float>(place.sequence, 0, row, column), g);
      } else {
        store(to.at<T>(place.sequence, place.head, row, column), narrow<T>(g));
      }
    }
  }

  // A thread walks one diagonal, which is one entry of pos_w. Along it the time between two events
  // changes slowly, so the thread adds up a bucket's run before it needs an atomic.
  TILEWRIGHT_DEVICE void add_diagonals(const BiasSums& sums, const Biases& in,
                                       const TilePlace& place, const Tile& tile,
                                       const BucketTable& table) {
    static_assert(Tile::kDiagonals <= Threads);
    float total = 0, run = 0;
    int bucket = 0;
    for (int query = 0; query < place.positions.size(); ++query) {
      const int key = query + thread_index() - (Queries - 1);
      const float g = key >= 0 && key < place.keys.size() ? load(&g_[query][key]) : 0;
      if (g != 0) {
        const int next = tile.bucket(table, query, key);
        if (next != bucket && run != 0) atomic_add(by_bucket_ + bucket, run);
        run = next == bucket ? run + g : g;
        bucket = next;
        total += g;
      }
      sync_warp();  // lanes that keep in step read one row, and so different banks
    }
    if (run != 0) atomic_add(by_bucket_ + bucket, run);
    if (total != 0)
      atomic_add(sums.by_offset + Tile::offset_entry(in, place, thread_index()), total);
  }

  // Four more columns put the four queries that one instruction of `put` stores 8 banks apart.
  float g_[Queries][Keys + 4];
  float by_bucket_[kTimeBuckets];
};

}  // namespace tilewright::hstu::cuda
