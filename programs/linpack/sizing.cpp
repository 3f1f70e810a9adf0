#include "linpack/sizing.h"

#include <cmath>

#include "linpack/benchmark.h"

namespace tilewright::linpack {
namespace {

// A whole run reaches about this share of the products' rate. Generating and checking are counted.
constexpr double kEfficiency = 0.85;

// Flops a second of an update, with all ranks at work.
template <class T>
double update_rate(const Compute& compute, const Communicator& ranks) {
  // Large enough to come from memory and to occupy every thread.
  const int64_t side = 1536 * std::lround(std::sqrt(compute.threads));
  const int64_t depth = block_for(side, {}, compute.gemm), stride = padded_stride<T>(side);
  const std::vector<T> factor(depth * stride, 1);
  std::vector<T> sums(side * stride);
  const Strided<const T> u{factor.data(), depth, side, stride, 1};
  constexpr double kSampleSeconds = 0.3;
  MPI_Barrier(ranks);
  const double start = MPI_Wtime();
  double flops = 0;
  do {
    Arithmetic<T>(compute).update(u.transposed(), u, {sums.data(), side, side, stride, 1},
                                  [] { return false; });
    flops += 2.0 * side * side * depth;
  } while (MPI_Wtime() - start < kSampleSeconds);
  // All ranks have the same share, so the slowest sets the pace.
  return ranks.size() * ranks.reduced(flops / (MPI_Wtime() - start), MPI_MIN);
}

}  // namespace

GridShape grid_for(int ranks) {
  int rows = static_cast<int>(std::sqrt(ranks));
  while (ranks % rows != 0) --rows;
  return {rows, ranks / rows};
}

// A larger block reads and writes the matrix less often, but spends more of the flops in panels
// and balances worse, in proportion to NB Q / N. All are whole register tiles at every level.
int block_for(int64_t n, GridShape grid, Gemm gemm) {
  if (gemm == Gemm::emulated) return 768;  // its cost per entry of C needs a long k to repay it
  const int64_t local_cols = n / grid.cols;
  return local_cols < 3000 ? 192 : local_cols < 12000 ? 288 : 384;
}

int64_t size_filling(double bytes, GridShape grid) {
  return std::llround(std::sqrt(bytes * static_cast<double>(grid.size()) / sizeof(double)));
}

int64_t size_for_memory(double bytes, GridShape grid, int block) {
  int64_t n = round_down(size_filling(bytes, grid), block);
  while (n > 0 && footprint({n, block, grid}) > bytes) n -= block;
  return n;
}

int64_t size_for_time(double seconds, bool mixed, const Compute& compute,
                      const Communicator& ranks) {
  const double rate =
      mixed ? update_rate<float>(compute, ranks) : update_rate<double>(compute, ranks);
  return std::llround(std::cbrt(1.5 * kEfficiency * rate * seconds));
}

}  // namespace tilewright::linpack
