// The backward pass, in five products a tile. A task pins a tile of keys, and each warp keeps its
// rows of dk and dv in registers while the queries stream through two stages:
//
//   x^T = R^T + K Q^T      g^T = SiLU'(alpha x^T) * (V dout^T)
//   dv += p^T dout         dk += g^T Q         dq += g K
//
// Scores are transposed so that p and g are factors of dv and dk as they lie in registers. Only dq
// sums over all warps' keys: g goes through shared memory for it, and the result to atomics.
//
// alpha and s are applied to the finished sums, since in fp16 they would make p and g subnormal.
// Where s differs by query, its ratio to the sequence's largest has to be applied before.
#include "ops/hstu/cuda/bias_gradients.cuh"
#include "ops/hstu/cuda/query_sums.cuh"
#include "ops/hstu/cuda/scores.cuh"

namespace tilewright::hstu::cuda {
namespace {

template <Half T, int Width, bool General>
class Backward {
 public:
  static constexpr Tiling kTiling = backward_tiling(General, Width);
  static constexpr int kQueries = kTiling.queries, kKeys = kTiling.keys, kWarps = kTiling.warps;
  static constexpr int kThreads = kWarps * kWarp, kWarpKeys = kKeys / kWarps;
  // The queries that a warp scores at once: x and g together fill at most 64 registers.
  static constexpr int kStrip = lesser(kQueries, 32 * 32 / kWarpKeys);

  struct Stage {
    SharedTile<T, kQueries, Width> q, dout;
    IfGeneral<General, BiasTile<T, kQueries, kKeys>> bias;
  };
  struct Shared {
    SharedTile<T, kKeys, Width> k, v;  // then dk and dv
    Stage stages[2];
    SharedTile<T, kKeys, kQueries> g;
    IfGeneral<General, BucketTable> buckets;
    IfGeneral<General, BiasGradients<T, kQueries, kKeys, kThreads>> bias_gradients;
    TaskFeed feed;
  };

  TILEWRIGHT_DEVICE Backward(const Arguments& in, const Plan& plan, const BackwardArguments& out)
      : in_(in), plan_(plan), out_(out) {}

  TILEWRIGHT_DEVICE void run() {
    load_rows(shared().k, in_.k, first_token(), keys().size());
    load_rows(shared().v, in_.v, first_token(), keys().size());
    // The first turn has no tile, and only starts the loads of the second.
    TileWalk::Step tile{-1, false};
    int turn = 0;
    do {
      const TileWalk::Step next = next_tile();
      if (tile) await();  // this stage is here, and nobody still reads the other, or g
      if (next) load_stage(shared().stages[turn ^ 1], next.index);
      if (tile) add(shared().stages[turn], tile);
      tile = next;
      turn ^= 1;
    } while (tile);
    await();
    if constexpr (General) shared().bias_gradients.flush(out_.bias_sums, in_.biases);
    write();
  }

 private:
  using Scores = Accumulator<float, kWarpKeys, kStrip>;
  using Sums = Accumulator<float, kWarpKeys, Width>;
  // A strip's queries are dealt to the lanes in turn.
  template <class Value>
  using PerQuery = Vec<Value, kStrip / kWarp>;

  static TILEWRIGHT_DEVICE Shared& shared() { return shared_as<Shared>(); }
  static TILEWRIGHT_DEVICE int first_warp_key() { return warp_index() * kWarpKeys; }

  static TILEWRIGHT_DEVICE Task task() { return shared().feed.task(); }
  static TILEWRIGHT_DEVICE Sequence sequence() { return shared().feed.sequence(); }
  static TILEWRIGHT_DEVICE Interval keys() { return piece(sequence().length, kKeys, task().block); }
  static TILEWRIGHT_DEVICE int64_t first_token() {
    return sequence().key_row + task().block * kKeys;
  }
  TILEWRIGHT_DEVICE int64_t slot(int tile) const {
    return first_slot(task().sequence, sequence().query_row, kQueries) + tile;
  }
  TILEWRIGHT_DEVICE TilePlace place(int tile) const {
    return {task().sequence, task().head,
            sequence().positions(piece(sequence().queries, kQueries, tile)), keys()};
  }
  TILEWRIGHT_DEVICE float late_scale() const {
    return in_.scale * plan_.peak_scale(task().sequence);
  }

  TILEWRIGHT_DEVICE TileWalk::Step next_tile() {
    return walk_.next(ceil_div(sequence().queries, kQueries), [&](int index) {
      return TileWalk::Candidate{load(plan_.query_tiles + slot(index)).cover, keys()};
    });
  }

  template <class Tile>
  TILEWRIGHT_DEVICE void load_rows(Tile& to, const Rows& rows, int64_t token, int count) const {
    to.template load_async<kThreads>(rows.at<T>(token, task().head), rows.token_stride, count,
                                     rows.columns);
  }

  TILEWRIGHT_DEVICE void load_stage(Stage& stage, int tile) const {
    const int first = tile * kQueries;
    load_rows(stage.q, in_.q, sequence().query_row + first, sequence().queries - first);
    load_rows(stage.dout, out_.dout, sequence().query_row + first, sequence().queries - first);
    if constexpr (General) stage.bias.template load_async<kThreads>(in_.biases, place(tile));
  }

  TILEWRIGHT_DEVICE void add(Stage& stage, TileWalk::Step tile) {
#pragma unroll 1
    for (int first = 0; first < kQueries; first += kStrip) add_to_keys(stage, tile, first);
    sync_block();
    add_to_queries(tile.index);
    if constexpr (General) {
      shared().bias_gradients.add(out_.bias_sums, in_.biases, place(tile.index), stage.bias,
                                  shared().buckets);
    }
  }

  // For the strip of the stage's queries from `first`.
  TILEWRIGHT_DEVICE void add_to_keys(Stage& stage, TileWalk::Step tile, int first) {
    const int first_row = tile.index * kQueries + first;
    const bool hides = !tile.whole || in_.dropout.least_kept > 0;
    const PerQuery<uint32_t> kept = hides ? kept_by_query(first_row) : PerQuery<uint32_t>{};
    Scores p, g;
    if constexpr (General) {
      stage.bias.template start<true>(p, in_.biases, shared().buckets, first_warp_key());
    }
    multiply<Width>(p, shared().k.from(first_warp_key(), 0), stage.q.from(first, 0));
    multiply<Width>(g, shared().v.from(first_warp_key(), 0), stage.dout.from(first, 0));
    if (hides) {
      with_query_values(kept, [&](uint32_t bits, Cell cell) {
        if ((bits >> cell.row & 1) == 0) p[cell] = g[cell] = 0;
      });
    }
    p.for_each([&](float& score, Cell cell) {
      const Activation silu = activate<T>(score, in_.alpha);
      score = silu.p;
      g[cell] *= silu.slope;
    });
    if (General && in_.attn_scale.stride != 0) {
      with_query_values(early_scales(first_row), [&](float scale, Cell cell) {
        p[cell] *= scale;
        g[cell] *= scale;
      });
    }
    if constexpr (General) {
      shared().bias_gradients.put(g, first_warp_key(), in_.alpha * late_scale());
    }
    // p is used up first: in the other order, wide fp16 heads spill.
    multiply<kStrip>(dv_, as_operand<T>(p), stage.dout.from(first, 0).transposed());
    store_tile(shared().g.from(first_warp_key(), first), g);
    multiply<kStrip>(dk_, as_operand<T>(g), stage.q.from(first, 0).transposed());
  }

  TILEWRIGHT_DEVICE PerQuery<uint32_t> kept_by_query(int first_row) const {
    PerQuery<uint32_t> kept;
#pragma unroll
    for (int i = 0; i < kStrip / kWarp; ++i) {
      kept[i] = kept_keys<kWarpKeys>(in_, sequence(), task().sequence, task().head,
                                     first_row + i * kWarp + lane_index(),
                                     task().block * kKeys + first_warp_key());
    }
    return kept;
  }

  TILEWRIGHT_DEVICE PerQuery<float> early_scales(int first_row) const {
    const float peak = plan_.peak_scale(task().sequence);
    PerQuery<float> scales;
#pragma unroll
    for (int i = 0; i < kStrip / kWarp; ++i) {
      const int row = lesser(first_row + i * kWarp + lane_index(), sequence().queries - 1);
      scales[i] = real_at(in_.attn_scale, sequence().query_row + row) * fast_reciprocal(peak);
    }
    return scales;
  }

  // Calls visit(value of the cell's query, cell) for this lane's scores.
  template <class Value, class Visit>
  static TILEWRIGHT_DEVICE void with_query_values(const Value& values, Visit visit) {
#pragma unroll
    for (int place = 0; place < kStrip / 4; ++place) {
      const int column = Scores::cell(0, place).column;
      const auto value = shuffle(values[place / (kWarp / 4)], column % kWarp);
#pragma unroll
      for (int slot = 0; slot < kWarpKeys / 8; ++slot) visit(value, Scores::cell(slot, place));
    }
  }

  // The warps share dq's tile in parts of 32 queries.
  TILEWRIGHT_DEVICE void add_to_queries(int tile) const {
    constexpr int kRows = 32, kAcross = kWarps / (kQueries / kRows), kColumns = Width / kAcross;
    const int row = warp_index() / kAcross * kRows, column = warp_index() % kAcross * kColumns;
    Accumulator<float, kRows, kColumns> dq;
    // In two halves: given one stretch of code, ptxas loads so far ahead that it has to spill.
#pragma unroll 1
    for (int key = 0; key < kKeys; key += kKeys / 2) {
      multiply<kKeys / 2>(dq, shared().g.transposed().from(row, key),
                          shared().k.transposed().from(column, key));
    }
    float* sums = out_.dq_sums + (slot(tile) * in_.heads + task().head) * (kQueries * Width);
    add_query_sums<Width>(sums, row, column, dq);
  }

  TILEWRIGHT_DEVICE void write() {
    const float scale = late_scale();
    dv_.for_each([&](float& sum, Cell cell) {
      sum *= scale;
      dk_[cell] *= in_.alpha * scale;
    });
    store_tile(shared().k.from(first_warp_key(), 0), dk_);
    store_tile(shared().v.from(first_warp_key(), 0), dv_);
    sync_block();
    const auto write_rows = [&](SharedTile<T, kKeys, Width>& from, const MutableRows& to) {
      from.template write<kThreads>(to.at<T>(first_token(), task().head), to.token_stride,
                                    keys().size(), to.columns);
    };
    write_rows(shared().k, out_.dk);
    write_rows(shared().v, out_.dv);
  }

  const Arguments& in_;
  const Plan& plan_;
  const BackwardArguments& out_;
  TileWalk walk_;
  Sums dk_, dv_;
};

template <Half T, int Width, bool General>
__global__ void __launch_bounds__(Backward<T, Width, General>::kThreads)
    differentiate(Arguments in, Plan plan, BackwardArguments out) {
  using Pass = Backward<T, Width, General>;
  auto& shared = shared_as<typename Pass::Shared>();
  if constexpr (General) {
    shared.buckets.template load<Pass::kThreads>(in.biases);
    shared.bias_gradients.clear();
  }
  shared.feed.start();
  while (shared.feed.next(plan)) Pass(in, plan, out).run();
}

}  // namespace

Kernel<BackwardArguments> backward_kernel(const Variant& variant) {
  return for_variant(variant, []<class T, int Width, bool General>(VariantTag<T, Width, General>) {
    using Pass = Backward<T, Width, General>;
    return Kernel<BackwardArguments>{differentiate<T, Width, General>, Pass::kTiling,
                                     sizeof(typename Pass::Shared)};
  });
}

}  // namespace tilewright::hstu::cuda
