// The steps that round more than once. Compiled per vector width, and without contraction: not
// every level has a fused multiply-add, and all must round alike.
#include "core/dispatch.h"
#include "ops/emulated_gemm/cpu/stages.h"
#include "ops/emulated_gemm/line.h"
#include "simd/exact_doubles.h"

namespace tilewright::emulation {
namespace {

using simd::Doubles;
constexpr int kLanes = simd::kDoubleLanes;

void join_digits(const BlockSums& from, const Series& series, double* to) {
  constexpr double kLift = two_to(kLiftBits);
  for (int row = 0; row < from.rows; ++row) {
    for (int col = 0; col < from.cols; col += kLanes) {
      const int at = row * kBlock + col;
      Doubles z{};
      for (int t = series.length - 1; t >= 0; --t)
        z = z * series.ratio + simd::load<Doubles>(from.data + t * from.stride + 8 * at);
      const Doubles exponent = series.exponent - kLiftBits - from.row_shifts[row] -
                               simd::load<Doubles>(from.col_shifts + col);
      simd::store(to + at, simd::times_two_to(z * (series.factor * kLift), exponent));
    }
  }
}

// Eight sums in flight keep both pipes busy, and fit sixteen registers beside their operands.
constexpr int kRows = 4, kVectors = 2;

using Chain = double[kMaxChain][kBlock];

void pack(Lines lines, int64_t start, int length, Chain& to) {
  for (int line = 0; line < lines.rows; ++line) {
    for (int l = 0; l < length; ++l) to[l][line] = lines(line, start + l);
  }
}

// Knuth's two-sum: `low` collects what `high` loses.
TILEWRIGHT_INLINE void add_exactly(Doubles x, double* high, double* low) {
  const auto before = simd::load<Doubles>(high);
  const Doubles sum = before + x, taken = sum - before;
  simd::store(high, sum);
  simd::store(low, simd::load<Doubles>(low) + ((before - (sum - taken)) + (x - taken)));
}

void multiply(Lines a, Lines b, int chain, double* high) {
  alignas(kCacheLine) Chain of_a = {}, of_b = {};
  alignas(kCacheLine) double low[kBlock * kBlock] = {};
  __builtin_memset(high, 0, sizeof low);
  for (int64_t start = 0; start < a.cols; start += chain) {
    const int length = static_cast<int>(lesser(a.cols - start, chain));
    pack(a, start, length, of_a);
    pack(b, start, length, of_b);
    for (int row = 0; row < a.rows; row += kRows) {
      for (int col = 0; col < b.rows; col += kVectors * kLanes) {
        Doubles sums[kRows * kVectors] = {};
        for (int l = 0; l < length; ++l) {
#pragma GCC unroll 8
          for (int i = 0; i < kRows * kVectors; ++i) {
            sums[i] += of_a[l][row + i / kVectors] *
                       simd::load<Doubles>(&of_b[l][col + i % kVectors * kLanes]);
          }
        }
#pragma GCC unroll 8
        for (int i = 0; i < kRows * kVectors; ++i) {
          const int at = (row + i / kVectors) * kBlock + col + i % kVectors * kLanes;
          add_exactly(sums[i], high + at, low + at);
        }
      }
    }
  }
  // Beside an infinity, what was lost is NaN.
  for (int at = 0; at < kBlock * kBlock; ++at) high[at] += __builtin_isinf(high[at]) ? 0 : low[at];
}

TILEWRIGHT_INLINE void update(const double* from, int count, double alpha, double beta, double* c,
                              int64_t stride) {
  if (beta == 0) {
    for (int j = 0; j < count; ++j) c[j * stride] = alpha * from[j];
  } else {
    for (int j = 0; j < count; ++j) c[j * stride] = alpha * from[j] + beta * c[j * stride];
  }
}

void store_row(const double* from, int count, double alpha, double beta, double* c,
               int64_t stride) {
  if (stride != 1) return update(from, count, alpha, beta, c, stride);
  // A block's rows are too short for the hardware to run ahead in, and its neighbour comes next.
  for (int j = 0; j < kBlock; j += kCacheLine / 8) __builtin_prefetch(c + kBlock + j, 1, 2);
  update(from, count, alpha, beta, c, 1);
}

constexpr Fp64Stages kStages{join_digits, multiply, store_row};

}  // namespace
}  // namespace tilewright::emulation

TILEWRIGHT_EXPORT_TABLE(tilewright::emulation::kStages)
