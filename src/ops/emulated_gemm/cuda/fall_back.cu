// The fall-back (fall_back.h) on the device. A block takes a square of C, and leaves at once unless
// that has special lines or was given up.
#include "ops/emulated_gemm/fall_back.h"

#include "ops/emulated_gemm/cuda/access.cuh"

namespace tilewright::emulation::cuda {
namespace {

// A thread has 4 x 4 entries, 16 rows and 16 columns apart.
constexpr int kSide = 4, kApart = kBlock / kSide, kEntries = kSide * kSide;

// The odd pitch lets a warp store along either side without conflicts.
using Chain = double[kMaxChain][kBlock + 1];

union Shared {
  Chain chains[2];
  double sums[kEntries][kThreads];  // afterwards, so that a loop can index them
};

TILEWRIGHT_DEVICE void fetch(const Lines& values, int64_t first, int64_t start, int length,
                             Chain& to) {
  const bool along_k = runs_along_k(values);
#pragma unroll 4
  for (int i = thread_index(); i < kMaxChain * kBlock; i += kThreads) {
    const int line = along_k ? i / kMaxChain : i % kBlock, l = along_k ? i % kMaxChain : i / kBlock;
    store(&to[l][line], l < length ? value_at(values, first + line, start + l) : 0);
  }
}

TILEWRIGHT_DEVICE void sum_chains(const Problem& problem, int64_t row, int64_t col, int chain,
                                  Shared& shared) {
  const int i = thread_index() / kApart, j = thread_index() % kApart;
  double high[kEntries] = {}, low[kEntries] = {};
  for (int64_t start = 0; start < problem.k(); start += chain) {
    const auto length = static_cast<int>(lesser(problem.k() - start, chain));
    fetch(problem.a, row, start, length, shared.chains[0]);
    fetch(problem.b, col, start, length, shared.chains[1]);
    sync_block();
    double sums[kEntries] = {};
#pragma unroll 2
    for (int l = 0; l < length; ++l) {
      double a[kSide], b[kSide];
#pragma unroll
      for (int s = 0; s < kSide; ++s) {
        a[s] = load(&shared.chains[0][l][i + s * kApart]);
        b[s] = load(&shared.chains[1][l][j + s * kApart]);
      }
#pragma unroll
      for (int e = 0; e < kEntries; ++e) sums[e] += a[e / kSide] * b[e % kSide];
    }
#pragma unroll
    for (int e = 0; e < kEntries; ++e) {  // Knuth's two-sum
      const double sum = high[e] + sums[e], taken = sum - high[e];
      low[e] += (high[e] - (sum - taken)) + (sums[e] - taken);
      high[e] = sum;
    }
    sync_block();
  }
  // Beside an infinity, what was lost is NaN.
#pragma unroll
  for (int e = 0; e < kEntries; ++e)
    store(&shared.sums[e][thread_index()], high[e] + (std::isinf(high[e]) ? 0 : low[e]));
}

__global__ void __launch_bounds__(kThreads, 1)
    multiply_in_fp64(const __grid_constant__ Job job, int chain) {
  const Problem& problem = job.problem;
  const int64_t across = ceil_div(problem.n(), kBlock);
  const int64_t top = block_index() / across * kBlock, left = block_index() % across * kBlock;
  const bool all = load(fp64_flag(job, top, left)) != 0;
  const bool special =
      (load(job.a.special + top / kBlock) | load(job.b.special + left / kBlock)) != 0;
  if (!(all || special) || !problem.wants(top, left, kBlock, kBlock)) return;

  auto& shared = shared_as<Shared>();
  sum_chains(problem, top, left, chain, shared);
  int count = 0;
#pragma unroll 1
  for (int e = 0; e < kEntries; ++e) {
    const int64_t row = top + thread_index() / kApart + e / kSide * kApart;
    const int64_t col = left + thread_index() % kApart + e % kSide * kApart;
    if (!is_wanted(problem, row, col)) continue;
    const Line a = load(job.a.lines + row), b = load(job.b.lines + col);
    if (a.finite && b.finite && !all) continue;
    const auto again = [&] {
      return dot_at_any_scale([&](int64_t l) { return value_at(problem.a, row, l); },
                              [&](int64_t l) { return value_at(problem.b, col, l); }, problem.k());
    };
    finish(problem, row, col, settled(load(&shared.sums[e][thread_index()]), a, b, again));
    ++count;
  }
  count = sum_of_lanes(count);
  if (lane_index() == 0) atomic_add(&job.decision->fp64_entries, count);
}

}  // namespace

void fall_back(const Job& job, Stream stream) {
  const int64_t squares = ceil_div(job.problem.m(), kBlock) * ceil_div(job.problem.n(), kBlock);
  launch(multiply_in_fp64, {squares, kThreads, sizeof(Shared)}, stream, job,
         chain_for(job.problem.k()));
}

}  // namespace tilewright::emulation::cuda
