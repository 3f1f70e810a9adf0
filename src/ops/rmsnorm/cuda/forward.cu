// The forward pass. A team of threads reads a row into registers, sums its squares and writes the
// results, so each input is read once, and before its place is written. Of a row too long for
// that, all spans but the last are read a second time.
//
// Rows that are aligned move in pieces of 16 bytes, and others by elements. A row has the same bits
// either way: see `squares_as_aligned`.
#include "ops/rmsnorm/cuda/entries.h"
#include "ops/rmsnorm/cuda/team.cuh"

namespace tilewright::norm {
namespace {

using gpu::Vec;

// Columns per thread. With half of a multiprocessor's threads, 32 kB of each 16-bit input are then
// in flight, which is twice what an H100's latency and bandwidth ask for.
constexpr int kHeld = 16;
constexpr int kMaxTeam = 1024;
constexpr int kSectorBytes = 32;

using Values = Vec<float, kHeld>;

struct Forward {
  Inputs in;
  Rows y, residual_out;
  Team team;
  bool round_steps;    // R and R r go through x's type,
  bool round_product;  // and so does the product with the weight
};

struct alignas(gpu::kVectorBytes) Shared {
  float of_warps[gpu::kWarp];

  // After this struct, for unaligned rows: a span for each team, on banks of its own within a warp.
  static constexpr int pitch(const Team& team) { return team.span + team.size % gpu::kWarp; }
  TILEWRIGHT_DEVICE float* span_of(const Team& team) {
    return reinterpret_cast<float*>(this + 1) + team.in_block() * pitch(team);
  }
};

template <class T>
TILEWRIGHT_DEVICE Values rounded(const Values& values) {
  return gpu::widen(gpu::narrow<T>(values));
}

// Exchanging the two halves of each 8 values does not change the result.
TILEWRIGHT_DEVICE float squares_of(const Values& values) {
  Vec<float, kHeld / 4> quads{};
#pragma unroll
  for (int i = 0; i < kHeld; ++i) quads[i / 4] = std::fma(values[i], values[i], quads[i / 4]);
  return (quads[0] + quads[1]) + (quads[2] + quads[3]);
}

// Passes a span that is held by elements through shared memory, so that each thread sums the
// columns that it would hold of an aligned row.
template <class T>
TILEWRIGHT_DEVICE float squares_as_aligned(const Values& values, const Share<1, kHeld>& share,
                                           const Team& team, float* span) {
  if (share.first > 0) gpu::sync_block();
#pragma unroll
  for (int i = 0; i < kHeld; ++i) gpu::store(span + share.column(i), values[i]);
  gpu::sync_block();

  constexpr int kQuads = gpu::kVector<T> / 4;   // to a piece
  const int swap = team.member() / 4 % kQuads;  // so that 8 lanes cover all banks
  Vec<Vec<float, 4>, kHeld / 4> quads;
#pragma unroll
  for (int i = 0; i < kHeld / 4; ++i) {
    const int piece = i / kQuads * team.size + team.member();
    quads[i] = gpu::load<4>(span + 4 * (piece * kQuads + (i % kQuads ^ swap)));
  }
  return squares_of(gpu::bits_as<Values>(quads));
}

template <class T, int N>
TILEWRIGHT_DEVICE void write_span(const Forward& p, const Share<N, kHeld>& share, int64_t row,
                                  Values values, float r) {
  const Inputs& in = p.in;
  share.template write<T>(p.residual_out, row, values);
  if (p.round_steps) values = rounded<T>(values);
#pragma unroll
  for (int i = 0; i < kHeld; ++i) values[i] *= r;
  if (p.round_steps) values = rounded<T>(values);

  const Values weight = share.read_any(in.weight, 0);
#pragma unroll
  for (int i = 0; i < kHeld; ++i) values[i] *= weight[i] + in.weight_offset;
  if (in.gate) {
    if (p.round_product) values = rounded<T>(values);
    const Values z = share.read_any(in.gate, row);
#pragma unroll
    for (int i = 0; i < kHeld; ++i) values[i] *= z[i] * gpu::sigmoid(z[i]);
  }
  share.template write<T>(p.y, row, values);
}

template <class T, int N>
__global__ void __launch_bounds__(kMaxTeam) normalize(const __grid_constant__ Forward p) {
  const Team& team = p.team;
  Shared& shared = gpu::shared_as<Shared>();
  // A team past the last row has no columns, but stays for its block's barriers.
  const int64_t row = lesser(team.index(), p.in.rows - 1);
  const int width = row == team.index() ? p.in.width : 0;
  // Members move round, so that a warp's elements of y start on a sector and fill whole ones.
  const int lead = N > 1 || team.size < gpu::kWarp
                       ? 0
                       : reinterpret_cast<uintptr_t>(p.y[row]) % kSectorBytes / sizeof(T);
  const auto share_at = [&](int first) {
    return Share<N, kHeld>{first, width - first, team.member() - lead, team.size};
  };

  Values held;
  float squares = 0;
  int first = 0;
  for (;; first += team.span) {
    held = share_at(first).template read_sum<T>(p.in, row);
    const Values sum = p.round_steps ? rounded<T>(held) : held;
    if constexpr (N > 1) {
      squares += squares_of(sum);
    } else {
      squares += squares_as_aligned<T>(sum, share_at(first), team, shared.span_of(team));
    }
    if (first == team.last_span) break;
  }
  const float r = p.in.inverse_rms(team.sum(squares, shared.of_warps));
  while (true) {
    write_span<T>(p, share_at(first), row, held, r);
    if (first == 0) break;
    first -= team.span;
    held = share_at(first).template read_sum<T>(p.in, row);
  }
}

}  // namespace

void tilewright_cuda_rmsnorm(const Problem& problem, const Outputs& out, gpu::Call& call) {
  const bool llama = problem.options.rounding == RmsNormRounding::llama;
  const Forward p{.in = Inputs(problem),
                  .y = out.y,
                  .residual_out = out.residual_out,
                  .team = Team(problem.width(), kHeld, kMaxTeam),
                  .round_steps = llama,
                  .round_product = llama && problem.weight && problem.weight->dtype == out.y.dtype};
  const auto run = [&]<class T, int N>() {
    const int spans = N > 1 ? 0 : p.team.per_block * Shared::pitch(p.team);
    const auto shared_bytes = static_cast<int>(sizeof(Shared) + spans * sizeof(float));
    gpu::launch(normalize<T, N>, p.team.grid(p.in.rows, shared_bytes), call.stream(), p);
  };
  with_access(problem, run, out.y, out.residual_out);
}

}  // namespace tilewright::norm
