// The delta rule token by token, in f32: the decode step, and whatever tensor cores do not take.
//
// A lane keeps 16 rows of 4 columns of a state in registers. A warp stacks as many lanes as dk
// needs and puts the rest side by side, so it has whole columns and needs no other warp. A state is
// read once and written once, however many tokens pass.
#pragma once

#include "ops/gdn/cuda/arguments.cuh"

namespace tilewright::gdn {

inline constexpr int kLaneRows = 16, kLaneColumns = 4;
inline constexpr int kMaxRecurrentDepth = kWarp * kLaneRows;
// Small blocks, so that the 32 heads of one sequence still reach every multiprocessor.
inline constexpr int kRecurrentWarps = 2;

// Along which axis all the states of a call can be moved 16 bytes at a time.
enum class StateVectors : std::uint8_t { none, along_dv, along_dk };

struct RecurrentLayout {
  unsigned lanes_across;  // a power of two
  unsigned strips;        // warps to a head
  StateVectors vectors;
};

// The first `count` of N elements, then zeros. If Dense, that is all or none, in one aligned run.
template <int N, bool Dense, class T>
TILEWRIGHT_DEVICE Vec<T, N> load_run(const T* from, int64_t stride, int count, Site site = {}) {
  Vec<T, N> run{};
  if constexpr (Dense) {
    if (count > 0) run = load<N>(from, site);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) run[i] = load(from + i * stride, site);
    }
  }
  return run;
}

template <bool Dense, class T, int N>
TILEWRIGHT_DEVICE void store_run(T* to, int64_t stride, int count, const Vec<T, N>& run,
                                 Site site = {}) {
  if constexpr (Dense) {
    if (count > 0) store(to, run, site);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) store(to + i * stride, run[i], site);
    }
  }
}

// One lane's part of a state. Rows past dk hold zeros.
struct Patch {
  using Row = Vec<float, kLaneColumns>;

  TILEWRIGHT_DEVICE void read(StateView<const float> from, float blank) {
    if (from.data == nullptr) {
#pragma unroll
      for (Row& row : elements) row = {blank, blank, blank, blank};
    } else if (vectors == StateVectors::along_dv) {
      read_rows<true>(from);
    } else if (vectors == StateVectors::along_dk) {
#pragma unroll
      for (int c = 0; c < kLaneColumns; ++c) {
        const auto run =
            load_run<kLaneRows, true>(from.at(first_row, first_column + c), 1, count_in_column(c));
#pragma unroll
        for (int r = 0; r < kLaneRows; ++r) elements[r][c] = run[r];
      }
    } else {
      read_rows<false>(from);
    }
  }

  TILEWRIGHT_DEVICE void write(StateView<float> to) const {
    if (to.data == nullptr) return;
    if (vectors == StateVectors::along_dv) return write_rows<true>(to);
    if (vectors == StateVectors::none) return write_rows<false>(to);
#pragma unroll
    for (int c = 0; c < kLaneColumns; ++c) {
      Vec<float, kLaneRows> run;
#pragma unroll
      for (int r = 0; r < kLaneRows; ++r) run[r] = elements[r][c];
      store_run<true>(to.at(first_row, first_column + c), 1, count_in_column(c), run);
    }
  }

  template <bool Dense>
  TILEWRIGHT_DEVICE void read_rows(StateView<const float> from) {
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      elements[r] = load_run<kLaneColumns, Dense>(from.at(first_row + r, first_column),
                                                  from.column_stride, count_in_row(r));
    }
  }

  template <bool Dense>
  TILEWRIGHT_DEVICE void write_rows(StateView<float> to) const {
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      store_run<Dense>(to.at(first_row + r, first_column), to.column_stride, count_in_row(r),
                       elements[r]);
    }
  }

  TILEWRIGHT_DEVICE int count_in_row(int r) const { return r < rows ? columns : 0; }
  TILEWRIGHT_DEVICE int count_in_column(int c) const { return c < columns ? rows : 0; }

  int first_row, first_column;
  int rows, columns;  // from there to the state's edge
  StateVectors vectors;
  Row elements[kLaneRows];
};

// Over the lanes that hold the same columns.
template <int N>
TILEWRIGHT_DEVICE void sum_down(Vec<float, N>& values, unsigned lanes_across) {
#pragma unroll 1
  for (unsigned bit = lanes_across; bit < kWarp; bit *= 2) {
#pragma unroll
    for (float& x : values.values) x += shuffle_xor(x, static_cast<int>(bit));
  }
}

// Returns the token's o. Every sum is an explicit fma, so that all instances give the same bits.
TILEWRIGHT_DEVICE Patch::Row step(const RuleArguments& p, Patch& patch, unsigned lanes_across,
                                  const Vec<float, kLaneRows>& q, const Vec<float, kLaneRows>& k,
                                  const Patch::Row& v, Gates gates) {
  Vec<float, 2> squares{};
  Patch::Row u{}, o{};
#pragma unroll
  for (int r = 0; r < kLaneRows; ++r) {
    squares = {std::fma(k[r], k[r], squares[0]), std::fma(q[r], q[r], squares[1])};
#pragma unroll
    for (int c = 0; c < kLaneColumns; ++c) u[c] = std::fma(k[r], patch.elements[r][c], u[c]);
  }
  if (p.l2norm) sum_down(squares, lanes_across);
  sum_down(u, lanes_across);
  const float a = p.norm_factor(squares[0]), b = p.scale * p.norm_factor(squares[1]);
  const float decay = std::exp(gates.log_decay);
#pragma unroll
  for (int c = 0; c < kLaneColumns; ++c) {
    const float delta = a * gates.beta * std::fma(-a * decay, u[c], v[c]);
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      float& s = patch.elements[r][c];
      s = std::fma(k[r], delta, decay * s);
      o[c] = std::fma(q[r], s, o[c]);
    }
  }
  sum_down(o, lanes_across);
#pragma unroll
  for (float& x : o.values) x *= b;
  return o;
}

// Dense: q, k, v and o have whole, aligned runs for every lane.
// Without the bound of one block, ptxas spills on sm_90 to fit more.
template <class T, bool Dense>
__global__ void __launch_bounds__(kRecurrentWarps* kWarp, 1)
    recur(const __grid_constant__ RuleArguments p, RecurrentLayout layout) {
  const unsigned task = block_index() * kRecurrentWarps + warp_index();
  const unsigned unit = task / layout.strips, head = unit % p.heads, across = layout.lanes_across;
  if (unit / p.heads >= p.sequences.count()) return;
  const Sequence sequence = p.sequences[unit / p.heads];
  const int64_t chunked = p.chunked(sequence);
  if (chunked > 0 && p.kept == 0) return;

  const int row = static_cast<int>(lane_index() / across) * kLaneRows;
  const int column =
      static_cast<int>(task % layout.strips * across + lane_index() % across) * kLaneColumns;
  Patch patch{row, column, p.dk - row, p.dv - column, layout.vectors, {}};
  auto start = state_of(p.initial_state, sequence, head);
  if (chunked > 0) {
    const StateView<float> kept = kept_state_of(p.last_states, sequence, 0, head);
    start = {kept.data, kept.row_stride, kept.column_stride};
  }
  patch.read(start, blank_state(sequence));

  // Entry j of last_states is due once `length - (kept - 1 - j)` tokens are done, and the final
  // state follows as one more entry.
  int64_t entry = chunked > 0 ? 1 : 0;
  for (int64_t done = chunked;; ++done) {
    const bool at_end = done == sequence.length;
    for (; entry < p.kept - (sequence.length - done) + (at_end ? 1 : 0); ++entry) {
      patch.write(entry < p.kept ? kept_state_of(p.last_states, sequence, entry, head)
                                 : state_of(p.final_state, sequence, head));
    }
    if (at_end) return;
    const int64_t token = sequence.first + done, key_head = head / p.group;
    const auto q = load_run<kLaneRows, Dense>(p.q.at<T>(sequence.batch, token, key_head, row),
                                              p.q.strides[3], patch.rows);
    const auto k = load_run<kLaneRows, Dense>(p.k.at<T>(sequence.batch, token, key_head, row),
                                              p.k.strides[3], patch.rows);
    const auto v = load_run<kLaneColumns, Dense>(p.v.at<T>(sequence.batch, token, head, column),
                                                 p.v.strides[3], patch.columns);
    const Gates gates = p.gates(sequence.batch, token, head);
    const Patch::Row o = step(p, patch, across, widen(q), widen(k), widen(v), gates);
    store_run<Dense>(p.o.at<T>(sequence.batch, token, head, column), p.o.strides[3],
                     row == 0 ? patch.columns : 0, narrow<T>(o));
  }
}

}  // namespace tilewright::gdn
