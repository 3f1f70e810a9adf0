// The second launch of the chunked form (chunk.cuh): a block takes `Width` columns of one head's
// state through a whole sequence. R, N and P never leave the chip, nor S until the end.
//
// A chunk cannot start before the last has ended, so all that can be is taken off that chain.
//
// - A carrier warp keeps 16 columns of S, transposed, in its accumulators. Transposed, every result
//   is already the next product's factor, so it stays in registers and carriers share nothing.
// - Four helper warps write the last chunk's o, start the next chunk's loads, and find P. Carriers
//   need P only for their last product.
#pragma once

#include "ops/gdn/cuda/chunk.cuh"

namespace tilewright::gdn {

inline constexpr int kCarried = 16;  // columns to a carrier
inline constexpr int kHelperThreads = kBands * kWarp;
// With more than eight warps, a carrier would have too few registers. So in the widest strip four
// carriers also help, which costs little: there, all wait for shared memory.
template <int Width>
inline constexpr int kPrefillThreads = lesser(Width / kCarried * kWarp + kHelperThreads, 8 * kWarp);

template <class T, int Width>
struct Stage {
  KeyTile<T> q, k;
  SharedTile<T, kChunkTokens, Width> values;  // v, which o replaces
  Record record;
};

template <class T, int Width>
struct PrefillMemory {
  Stage<T, Width> stages[2];
  Triangle scores;  // P, as the registers of mma's A
};

// factors[cell.column]. The cell's neighbour makes the same load, and the compiler merges them.
TILEWRIGHT_DEVICE float of_column(const float* factors, Cell cell, Site site = {}) {
  return load<2>(factors + (cell.column - cell.place % 2), site)[cell.place % 2];
}

template <class T, int Width>
class Carrier {
 public:
  // What a chunk has reached when it needs P.
  struct Unfinished {
    Accumulator<float, kChunkTokens, kCarried> o;
    Operand<T, kCarried, kChunkTokens> n;  // transposed
  };

  // `first` is the block's first column.
  TILEWRIGHT_DEVICE void read(const RuleArguments& p, int first, StateView<const float> from,
                              float blank) {
    state_.for_each([&](float& x, Cell cell) {
      const int row = cell.column, column = first + own_column() + cell.row;
      x = from.data != nullptr && row < p.dk && column < p.dv ? load(from.at(row, column)) : blank;
    });
  }

  TILEWRIGHT_DEVICE void write(const RuleArguments& p, int first, StateView<float> to) {
    state_.for_each([&](float x, Cell cell) {
      const int row = cell.column, column = first + own_column() + cell.row;
      if (to.data != nullptr && row < p.dk && column < p.dv) store(to.at(row, column), x);
    });
  }

  TILEWRIGHT_DEVICE void advance(Stage<T, Width>& stage, Unfinished& chunk) {
    Record& record = stage.record;
    const auto old = as_operand<T>(state_);
    Accumulator<float, kCarried, kChunkTokens> r;
    multiply<kCudaChunkDepth>(r, old, stage.k.view());
    multiply<kCudaChunkDepth>(chunk.o, stage.q.view(), old);

    const auto v =
        load_operand<kCarried, kChunkTokens>(stage.values.from(0, own_column()).transposed());
    r.for_each([&](float& x, Cell cell) {
      const auto pair = bits_as<Vec<T, 2>>(v.matrices[cell.slot][cell.place / 2]);
      x = of_column(record.beta, cell) * widen(pair[cell.place % 2]) -
          of_column(record.recall, cell) * x;
    });
    auto n = solve(record.inverse, as_operand<T>(r));
    chunk.n = as_operand<T>(n);

    const float decay = fast_exp2(load(&record.log2_decay[kChunkTokens - 1]));
    state_.for_each([&](float& x, Cell) { x *= decay; });
    n.for_each([&](float& x, Cell cell) { x *= of_column(record.write, cell); });
    multiply<kChunkTokens>(state_, as_operand<T>(n), stage.k.transposed());
  }

  static TILEWRIGHT_DEVICE void finish(Stage<T, Width>& stage, Triangle& scores,
                                       Unfinished& chunk) {
    chunk.o.for_each([&](float& x, Cell cell) { x *= load(&stage.record.read[cell.row]); });
    for_lower_blocks([&](int i, int j) {
      const Triangle::Piece p = load(scores.block(i, j) + lane_index());
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const auto& n = chunk.n.matrices[half];
        mma<T>(chunk.o.blocks[i][half], p.values, {n[2 * j], n[2 * j + 1]});
      }
    });
    store_tile(stage.values.from(0, own_column()), chunk.o);
  }

 private:
  static TILEWRIGHT_DEVICE int own_column() { return kCarried * warp_index(); }

  // By columns, so that successive products go to different sums.
  template <class Visit>
  static TILEWRIGHT_DEVICE void for_lower_blocks(Visit visit) {
#pragma unroll
    for (int j = 0; j < kBands; ++j) {
#pragma unroll
      for (int i = 0; i < kBands; ++i) {
        if (j <= i) visit(i, j);
      }
    }
  }

  // N^T = R^T A^T.
  static TILEWRIGHT_DEVICE auto solve(Triangle& inverse,
                                      const Operand<T, kCarried, kChunkTokens>& r) {
    Accumulator<float, kCarried, kChunkTokens> n;
    for_lower_blocks([&](int i, int j) {
      const auto &top = r.matrices[0], &bottom = r.matrices[1];
      uint32_t a[4];
      load_matrices<true>(a, inverse.block(i, j) + lane_index());
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        mma<T>(n.blocks[0][2 * i + half],
               {top[2 * j], bottom[2 * j], top[2 * j + 1], bottom[2 * j + 1]},
               {a[2 * half], a[2 * half + 1]});
      }
    });
    return n;
  }

  Accumulator<float, kCarried, kCudaChunkDepth> state_;
};

// Chunks are named by their first token within the sequence.
template <class T, int Width>
struct Helper {
  TILEWRIGHT_DEVICE int rows(int64_t chunk) const {
    return static_cast<int>(lesser(tokens - chunk, kChunkTokens));
  }

  // All but v, whose tile still holds an earlier o.
  TILEWRIGHT_DEVICE void fetch_keys(Stage<T, Width>& stage, int64_t chunk) const {
    const int64_t q_stride = p.q.strides[1], k_stride = p.k.strides[1];
    stage.k.template load_async<kHelperThreads>(k + chunk * k_stride, k_stride, rows(chunk), p.dk);
    stage.q.template load_async<kHelperThreads>(q + chunk * q_stride, q_stride, rows(chunk), p.dk);
    const auto* from = reinterpret_cast<const char*>(records + chunk / kChunkTokens * p.heads);
    const unsigned own = static_cast<unsigned>(thread_index()) % kHelperThreads * kVectorBytes;
#pragma unroll
    for (unsigned at = 0; at < sizeof(Record); at += kHelperThreads * kVectorBytes) {
      if (at + own >= sizeof(Record)) break;
      copy_async(reinterpret_cast<char*>(&stage.record) + at + own, from + at + own);
    }
  }

  // It may follow write_results without a barrier: a thread has the same part of the tile in both.
  TILEWRIGHT_DEVICE void fetch_values(Stage<T, Width>& stage, int64_t chunk) const {
    const int64_t stride = p.v.strides[1];
    stage.values.template load_async<kHelperThreads>(v + chunk * stride, stride, rows(chunk),
                                                     columns);
    commit_copies();
  }

  TILEWRIGHT_DEVICE void write_results(Stage<T, Width>& stage, int64_t chunk) const {
    const int64_t stride = p.o.strides[1];
    stage.values.template write<kHelperThreads>(o + chunk * stride, stride, rows(chunk), columns);
  }

  // The first helpers get the longest bands: with two carriers, theirs are the idle tensor cores.
  static TILEWRIGHT_DEVICE void score(Stage<T, Width>& stage, Triangle& scores) {
    const int band = kPrefillThreads<Width> / kWarp - 1 - warp_index();
    const Record& record = stage.record;
    for_lower_products(stage.q, stage.k, band, [&](auto& dots, int first) {
      dots.for_each([&](float& x, Cell cell) {
        const int i = kBand * band + cell.row;
        const float decay =
            fast_exp2(load(&record.log2_decay[i]) - of_column(record.log2_decay + first, cell));
        const float weight = load(&record.query[i]) * of_column(record.key + first, cell) * decay;
        x = first + cell.column <= i ? x * weight : 0;
      });
      const auto rounded = as_operand<T>(dots);
      const auto &top = rounded.matrices[0], &bottom = rounded.matrices[1];
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        if (first / kBand + j > band) break;
        store(scores.block(band, first / kBand + j) + lane_index(),
              {top[2 * j], bottom[2 * j], top[2 * j + 1], bottom[2 * j + 1]});
      }
    });
  }

  const RuleArguments& p;
  const T *q, *k, *v;  // at the sequence's first token
  T* o;
  const Record* records;
  int64_t tokens;
  int columns;
};

// Blocks that read the same q and k are neighbours, and so run together and share them in L2.
template <class T, int Width>
__global__ void __launch_bounds__(kPrefillThreads<Width>, 1)
    prefill(const __grid_constant__ RuleArguments p, const Record* records) {
  auto& shared = shared_as<PrefillMemory<T, Width>>();
  const unsigned strips = ceil_div(p.dv, Width), unit = block_index() / strips;
  const int first = static_cast<int>(block_index() % strips) * Width;
  const unsigned head = unit % p.heads;
  const Sequence sequence = p.sequences[unit / p.heads];
  const int64_t tokens = p.chunked(sequence);
  if (tokens == 0) return;

  const bool carries = warp_index() < Width / kCarried;
  const bool helps = warp_index() >= (kPrefillThreads<Width> - kHelperThreads) / kWarp;
  Carrier<T, Width> carrier;
  const Helper<T, Width> helper{
      p,
      p.q.at<T>(sequence.batch, sequence.first, head / p.group),
      p.k.at<T>(sequence.batch, sequence.first, head / p.group),
      p.v.at<T>(sequence.batch, sequence.first, head) + first,
      p.o.at<T>(sequence.batch, sequence.first, head) + first,
      records + p.sequences.first_piece(sequence, kChunkTokens) * p.heads + head,
      tokens,
      p.dv - first};
  if (carries) {
    carrier.read(p, first, state_of(p.initial_state, sequence, head), blank_state(sequence));
  }

  // The helpers' work on neighbouring chunks takes one more turn at either end.
  for (int64_t chunk = -kChunkTokens; chunk < tokens + kChunkTokens; chunk += kChunkTokens) {
    const int parity = static_cast<int>(chunk / kChunkTokens & 1);
    Stage<T, Width>&stage = shared.stages[parity], &other = shared.stages[1 - parity];
    const bool is_real = chunk >= 0 && chunk < tokens;
    if (helps) {
      const int64_t next = chunk + kChunkTokens;
      if (next < tokens) helper.fetch_keys(other, next);
      if (chunk > 0) helper.write_results(other, chunk - kChunkTokens);
      if (next < tokens) helper.fetch_values(other, next);
      if (is_real) helper.score(stage, shared.scores);
    }
    typename Carrier<T, Width>::Unfinished unfinished;
    if (carries && is_real) carrier.advance(stage, unfinished);
    sync_block();
    if (carries && is_real) carrier.finish(stage, shared.scores, unfinished);
    wait_copies();
    sync_block();
  }

  // The recurrence takes over from the first of the kept states.
  if (carries) {
    carrier.write(p, first,
                  p.kept > 0 ? kept_state_of(p.last_states, sequence, 0, head)
                             : state_of(p.final_state, sequence, head));
  }
}

}  // namespace tilewright::gdn
