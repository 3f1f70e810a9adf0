// The forward pass. A task pins a tile of queries, and each warp keeps its rows of the output in
// registers while the keys stream by:
//
//   x = R + Q K^T        out += SiLU(alpha x) V
//
// The scores never leave the warp's registers. K and V are the stream's two buffers: V arrives
// while K is multiplied, and the next K while V is. That needs 64 KiB, so two blocks share a
// multiprocessor, and one's SiLU overlaps the other's products.
#include "ops/hstu/cuda/bias.cuh"
#include "ops/hstu/cuda/kernels.cuh"
#include "ops/hstu/cuda/scores.cuh"

namespace tilewright::hstu::cuda {
namespace {

template <Half T, int Width, bool General>
class Forward {
 public:
  static constexpr Tiling kTiling = forward_tiling(General);
  static constexpr int kQueries = kTiling.queries, kKeys = kTiling.keys, kWarps = kTiling.warps;
  static constexpr int kThreads = kWarps * kWarp, kWarpQueries = kQueries / kWarps;

  struct Shared {
    SharedTile<T, kQueries, Width> q;  // then the output
    SharedTile<T, kKeys, Width> k, v;
    IfGeneral<General, BiasTile<T, kQueries, kKeys>> bias;
    IfGeneral<General, BucketTable> buckets;
    TaskFeed feed;
  };

  TILEWRIGHT_DEVICE Forward(const Arguments& in, const Plan& plan) : in_(in), plan_(plan) {}

  TILEWRIGHT_DEVICE void run(const MutableRows& out) {
    const int rows = queries().size();
    shared().q.template load_async<kThreads>(in_.q.at<T>(first_token(), task().head),
                                             in_.q.token_stride, rows, in_.q.columns);
    TileWalk::Step tile = next_tile();
    if (tile) load_keys(tile.index);
    while (tile) {
      await();  // K is here, and nobody still reads V
      load_rows(shared().v, in_.v, in_.pages.to_values, tile.index);
      Scores scores;
      const bool sees_any = first_warp_row() < queries().size() && score(scores, tile);
      tile = next_tile();
      await();  // V is here, and nobody still reads K
      if (tile) load_keys(tile.index);
      if (sees_any) gather_values(scores);
    }
    await();
    write(out);
  }

 private:
  using Scores = Accumulator<float, kWarpQueries, kKeys>;

  static TILEWRIGHT_DEVICE Shared& shared() { return shared_as<Shared>(); }
  static TILEWRIGHT_DEVICE int first_warp_row() { return warp_index() * kWarpQueries; }

  static TILEWRIGHT_DEVICE Task task() { return shared().feed.task(); }
  static TILEWRIGHT_DEVICE Sequence sequence() { return shared().feed.sequence(); }
  static TILEWRIGHT_DEVICE Interval queries() {
    return piece(sequence().queries, kQueries, task().block);
  }
  static TILEWRIGHT_DEVICE int64_t first_token() {
    return sequence().query_row + task().block * kQueries;
  }

  TILEWRIGHT_DEVICE TileWalk::Step next_tile() {
    return walk_.next(ceil_div(sequence().length, kKeys), [&](int index) {
      const int64_t slot =
          first_slot(task().sequence, sequence().query_row, kQueries) + task().block;
      return TileWalk::Candidate{load(plan_.query_tiles + slot).cover,
                                 piece(sequence().length, kKeys, index)};
    });
  }

  TILEWRIGHT_DEVICE void load_keys(int tile) const {
    load_rows(shared().k, in_.k, 0, tile);
    if constexpr (General) {
      shared().bias.template load_async<kThreads>(
          in_.biases, {task().sequence, task().head, sequence().positions(queries()),
                       piece(sequence().length, kKeys, tile)});
    }
  }

  // Of K or V, which lie `side` elements into each page.
  TILEWRIGHT_DEVICE void load_rows(SharedTile<T, kKeys, Width>& to, const Rows& rows, int64_t side,
                                   int tile) const {
    const int first = tile * kKeys;
    if (!in_.pages.table) {
      return to.template load_async<kThreads>(rows.at<T>(sequence().key_row + first, task().head),
                                              rows.token_stride, sequence().length - first,
                                              rows.columns);
    }
    // Each lane looks up one row of its warp's share, so that the lookups' latencies overlap.
    constexpr int kShare = kKeys / kWarps, kChunks = Width / kVector<T>;
    const int first_row = warp_index() * kShare, column = lane_index() % kChunks * kVector<T>;
    const T* found = paged_row(rows, side, first + first_row + lane_index() % kShare);
#pragma unroll 1
    for (int row = lane_index() / kChunks; row < kShare; row += kWarp / kChunks) {
      const uint64_t address = shuffle(reinterpret_cast<uint64_t>(found), row);
      const auto* from = reinterpret_cast<const T*>(address);  // NOLINT(performance-no-int-to-ptr)
      const bool exists = from != nullptr && column < rows.columns;
      copy_async(to.at(first_row + row, column), exists ? from + column : nullptr,
                 exists ? kVectorBytes : 0);
    }
  }

  // The history is in the cache, and the targets are the last rows of k and v.
  TILEWRIGHT_DEVICE const T* paged_row(const Rows& rows, int64_t side, int key) const {
    if (key >= sequence().length) return nullptr;
    if (key >= sequence().length - sequence().targets) {
      return rows.at<T>(sequence().query_row + key - sequence().position(0), task().head);
    }
    const PageTable& table = in_.pages.table;
    const int64_t first_id = integer_at(table.offsets, task().sequence);
    const int64_t page = integer_at(table.ids, first_id + key / table.page_size);
    return in_.pages.keys.at<T>(key % table.page_size, task().head) + page * in_.pages.page_stride +
           side;
  }

  // Returns whether the warp sees any of the tile. On the causal diagonal, some do not.
  TILEWRIGHT_DEVICE bool score(Scores& scores, TileWalk::Step tile) const {
    const bool hides = !tile.whole || in_.dropout.least_kept > 0;
    uint64_t kept = 0;
    if (hides) {
      const int row = task().block * kQueries + first_warp_row() + lane_index() % kWarpQueries;
      kept =
          kept_keys<kKeys>(in_, sequence(), task().sequence, task().head, row, tile.index * kKeys);
      if (ballot(kept != 0) == 0) return false;
    }
    if constexpr (General) {
      shared().bias.template start<false>(scores, in_.biases, shared().buckets, first_warp_row());
    }
    multiply<Width>(scores, shared().q.from(first_warp_row(), 0), shared().k.view());
    if (hides) {
      uint64_t bits = 0;
      scores.for_each([&](float& score, Cell cell) {
        if (cell.place == 0) bits = shuffle(kept, cell.row) >> cell.column;
        if ((bits >> (cell.place / 2 * 8 + cell.place % 2) & 1) == 0) score = 0;
      });
    }
    return true;
  }

  TILEWRIGHT_DEVICE void gather_values(Scores& scores) {
    scores.for_each([&](float& score, Cell /*cell*/) { score = activate<T>(score, in_.alpha).p; });
    multiply<kKeys>(sums_, as_operand<T>(scores), shared().v.transposed());
  }

  // s comes last, since in fp16 it would make the weights subnormal.
  TILEWRIGHT_DEVICE void write(const MutableRows& out) {
    const int rows = queries().size();
    float scale = 0;
    sums_.for_each([&](float& sum, Cell cell) {
      if (cell.place == 0) {
        const int row = lesser(first_warp_row() + cell.row, rows - 1);
        scale = in_.scale * (in_.attn_scale ? real_at(in_.attn_scale, first_token() + row) : 1);
      }
      sum *= scale;
    });
    store_tile(shared().q.from(first_warp_row(), 0), sums_);
    sync_block();
    shared().q.template write<kThreads>(out.at<T>(first_token(), task().head), out.token_stride,
                                        rows, out.columns);
  }

  const Arguments& in_;
  const Plan& plan_;
  TileWalk walk_;
  Accumulator<float, kWarpQueries, Width> sums_;
};

template <Half T, int Width, bool General>
__global__ void __launch_bounds__(Forward<T, Width, General>::kThreads)
    attend(Arguments in, Plan plan, MutableRows out) {
  using Pass = Forward<T, Width, General>;
  auto& shared = shared_as<typename Pass::Shared>();
  if constexpr (General) shared.buckets.template load<Pass::kThreads>(in.biases);
  shared.feed.start();
  while (shared.feed.next(plan)) Pass(in, plan).run(out);
}

}  // namespace

Kernel<MutableRows> forward_kernel(const Variant& variant) {
  return for_variant(variant, []<class T, int Width, bool General>(VariantTag<T, Width, General>) {
    using Pass = Forward<T, Width, General>;
    return Kernel<MutableRows>{attend<T, Width, General>, Pass::kTiling,
                               sizeof(typename Pass::Shared)};
  });
}

}  // namespace tilewright::hstu::cuda
