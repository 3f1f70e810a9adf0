// The threads that hold a row in their registers: some lanes of a warp, or a whole block.
#pragma once

#include <bit>

#include "ops/rmsnorm/cuda/rows.cuh"

namespace tilewright::norm {

// Its size depends on the width alone, and so does the order of a row's sum.
struct Team {
  // Each thread holds up to `held` columns at a time.
  Team(int width, int held, int most) {
    constexpr unsigned kLeast = 8;     // lanes, whose accesses of 16 bytes fill a cache line
    constexpr int kSharedBlock = 128;  // threads: enough that blocks do not limit occupancy
    const unsigned needed = ceil_div(width, held);
    size = static_cast<int>(needed <= gpu::kWarp ? std::bit_ceil(greater(needed, kLeast))
                                                 : lesser(round_up(needed, gpu::kWarp), most));
    per_block = size <= gpu::kWarp ? kSharedBlock / size : 1;
    span = size * held;
    last_span = round_down(width - 1, span);
  }

  gpu::Grid grid(int64_t teams, int shared_bytes) const {
    return {ceil_div(teams, per_block), per_block * size, shared_bytes};
  }

  TILEWRIGHT_DEVICE int in_block() const { return gpu::thread_index() / size; }
  TILEWRIGHT_DEVICE int member() const { return gpu::thread_index() % size; }
  TILEWRIGHT_DEVICE int64_t index() const {
    return int64_t{gpu::block_index()} * per_block + in_block();
  }

  // Every member gets the same bits. `of_warps` is shared memory, which may be used again after
  // another sum, for that one's barrier.
  TILEWRIGHT_DEVICE float sum(float value, float (&of_warps)[gpu::kWarp]) const {
    value = gpu::sum_of_lanes(value, size);
    if (size <= gpu::kWarp) return value;
    const int lane = gpu::lane_index();
    if (lane == 0) gpu::store(of_warps + gpu::warp_index(), value);
    gpu::sync_block();
    return gpu::sum_of_lanes(lane * gpu::kWarp < size ? gpu::load(of_warps + lane) : 0.0F);
  }

  int size;
  int per_block;
  int span;       // the columns that it holds at once
  int last_span;  // the first column of the last span: 0 unless the row is too long to be held
};

// A thread's `Held` columns of one span, in pieces of N. Successive members have successive pieces.
// Columns past the end, and those of an absent tensor, read as zeros and are not written.
template <int N, int Held>
struct Share {
  static constexpr int kPieces = Held / N;
  using Values = gpu::Vec<float, Held>;
  template <class T>
  using Stored = gpu::Vec<gpu::Vec<T, N>, kPieces>;

  // Within the span. A start below 0 wraps round to the span's end.
  TILEWRIGHT_DEVICE int column(int piece) const {
    const int at = (start + piece * team_size) * N;
    return N == 1 && piece == 0 && at < 0 ? at + Held * team_size : at;
  }

  // Nothing waits for these loads until they are widened, so those of several tensors overlap.
  template <class T>
  TILEWRIGHT_DEVICE Stored<T> fetch(const Rows& rows, int64_t row, gpu::Site site = {}) const {
    Stored<T> pieces{};
    if (!rows) return pieces;
    const T* from = reinterpret_cast<const T*>(rows[row]) + first;
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      if (column(i) < columns) pieces[i] = gpu::load<N>(from + column(i), site);
    }
    return pieces;
  }

  template <class T>
  static TILEWRIGHT_DEVICE Values widen(const gpu::Vec<gpu::Vec<T, N>, kPieces>& pieces) {
    Values values;
#pragma unroll
    for (int i = 0; i < Held; ++i) values[i] = gpu::widen(pieces[i / N][i % N]);
    return values;
  }

  template <class T>
  TILEWRIGHT_DEVICE void write(const Rows& rows, int64_t row, const Values& values,
                               gpu::Site site = {}) const {
    if (!rows) return;
    T* to = reinterpret_cast<T*>(rows[row]) + first;
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      gpu::Vec<float, N> piece;
#pragma unroll
      for (int e = 0; e < N; ++e) piece[e] = values[i * N + e];
      if (column(i) < columns) gpu::store(to + column(i), gpu::narrow<T>(piece), site);
    }
  }

  // For the weight and the gate, whose types are their own.
  TILEWRIGHT_DEVICE Values read_any(const Rows& rows, int64_t row, gpu::Site site = {}) const {
    const auto as = [&]<class T>(T) { return widen(fetch<T>(rows, row, site)); };
    return TILEWRIGHT_WITH_FLOAT_TYPE(rows.dtype(), as);
  }

  TILEWRIGHT_DEVICE void write_any(const Rows& rows, int64_t row, const Values& values,
                                   gpu::Site site = {}) const {
    const auto as = [&]<class T>(T) { write<T>(rows, row, values, site); };
    TILEWRIGHT_WITH_FLOAT_TYPE(rows.dtype(), as);
  }

  // R of the formula.
  template <class T>
  TILEWRIGHT_DEVICE Values read_sum(const Inputs& in, int64_t row) const {
    const Stored<T> x = fetch<T>(in.x, row);
    const Stored<T> residual = fetch<T>(in.residual, row);
    Values sum = widen(x);
    if (!in.residual) return sum;  // adding 0 would lose the sign of -0
    const Values addend = widen(residual);
#pragma unroll
    for (int i = 0; i < Held; ++i) sum[i] += addend[i];
    return sum;
  }

  int first;    // the span's first column
  int columns;  // of the row, from there on
  int start;    // this thread's first piece
  int team_size;
};

}  // namespace tilewright::norm
