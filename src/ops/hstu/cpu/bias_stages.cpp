#include "ops/hstu/cpu/bias_stages.h"

#include "core/dispatch.h"
#include "simd/vec.h"

namespace tilewright::hstu {
namespace {

using simd::IntVec;
using simd::kLanes;
using simd::Vec;

// A float's bits, read as an integer, are its log2 to within 0.09: a fifth of a bucket. So this is
// the edge nearest to a distance of 1 or more, whose bucket is the one just above or below it.
template <class Float>
TILEWRIGHT_INLINE Float nearest_edge(Float bits) {
  constexpr float kBucketsPerOctave = 0.693147181 / 0.301;
  return bits * (0x1p-23F * kBucketsPerOctave) + (0.6F - 127 * kBucketsPerOctave);
}

// Large distances and edges are each rounded once or twice. If they are this close, relatively,
// the exact formula decides.
constexpr float kDoubt = 0x1p-21F;

struct Span {
  int64_t low, high;
};

TILEWRIGHT_INLINE Span span_of(const int64_t* times, int count) {
  Span span{times[0], times[0]};
  for (int i = 0; i < count; ++i) {
    span = {lesser(span.low, times[i]), greater(span.high, times[i])};
  }
  return span;
}

// The edge nearest to how far `to` is after `from`.
TILEWRIGHT_INLINE int edge_between(int64_t from, int64_t to) {
  const float distance = to > from ? static_cast<float>(static_cast<uint64_t>(to) - from) : 1.0F;
  return static_cast<int>(nearest_edge(static_cast<float>(simd::as<int32_t>(distance))));
}

[[gnu::noinline, gnu::cold]] IntVec settle(IntVec buckets, uint32_t doubtful, int64_t query,
                                           const int64_t* keys) {
  for (; doubtful != 0; doubtful &= doubtful - 1) {
    const int lane = __builtin_ctz(doubtful);
    buckets[lane] = time_bucket(query, keys[lane]);
  }
  return buckets;
}

// All of the block's edges and buckets are in [first, first + Size).
template <int Size>
void add_bias_from(int first, const TimeBlock block, const BiasTables tables, matrix::BlockC x) {
  const auto [rows, cols, queries, keys, slots] = block;
  const simd::Table<Size> edges(tables.edges + first), weights(tables.by_bucket + first);
  for (int row = 0; row < rows; ++row) {
    const float high = queries.high[row], middle = queries.middle[row], low = queries.low[row];
    for (int col = 0; col < cols; col += kLanes) {
      const Vec difference =
          ((high - simd::load(keys.high + col)) + (middle - simd::load(keys.middle + col))) +
          (low - simd::load(keys.low + col));
      const Vec distance = simd::max(simd::abs(difference), simd::splat(1.0F));
      const Vec bits = simd::convert<Vec>(simd::as<IntVec>(distance));
      IntVec index = simd::convert<IntVec>(nearest_edge(bits)) - first;
      const Vec beyond = distance - edges[index];
      index += simd::as<IntVec>(beyond) >> 31;  // one less where it is negative
      if (const uint32_t doubtful = simd::less_bits(simd::abs(beyond), distance * kDoubt)) {
        index = settle(index + first, doubtful, queries.exact[row], keys.exact + col) - first;
      }
      const Vec bias = simd::load(tables.by_offset + (col - row)) + weights[index];
      simd::store(x.row(row) + col, simd::load(x.row(row) + col) + bias);
      if (slots != nullptr) {
        simd::store(slots + row * cols + col,
                    index * 16 + simd::as<IntVec>(simd::lane_numbers() + 16 * first));
      }
    }
  }
}

// Away from the diagonal a block spans only a few buckets, and their tables fit in registers.
void add_time_bias(const TimeBlock& block, BiasTables tables, matrix::BlockC x) {
  constexpr int kSmall = simd::kRegisterTableSize;
  const Span queries = span_of(block.queries.exact, block.rows);
  const Span keys = span_of(block.keys.exact, block.cols);
  const int least =
      greater(edge_between(keys.high, queries.low), edge_between(queries.high, keys.low));
  const int most =
      greater(edge_between(keys.low, queries.high), edge_between(queries.low, keys.high));
  // One to spare on each side for rounding, and one more below for the bucket under an edge.
  const int first = lesser(greater(least - 2, 0), kTimeBuckets - kSmall);
  if (most + 1 < first + kSmall) return add_bias_from<kSmall>(first, block, tables, x);
  if (most + 1 < 64) return add_bias_from<64>(0, block, tables, x);  // up to 5 years, in seconds
  add_bias_from<kTimeBuckets>(0, block, tables, x);
}

// A slot per lane, because neighbours mostly share a bucket: adding them all to one float would
// be one long chain through memory.
void sum_time_gradients(const TimeBlock& block, matrix::BlockC g, float* by_offset,
                        float* by_slot) {
  const int rows = block.rows, cols = block.cols;
  for (int row = 0; row < rows; ++row) {
    const int32_t* slots = block.slots + row * cols;
    const float* values = g.row(row);
    for (int col = 0; col < cols; col += kLanes) {
      float* diagonals = by_offset + (col - row);
      simd::store(diagonals, simd::load(diagonals) + simd::load(values + col));
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) by_slot[slots[col + lane]] += values[col + lane];
    }
  }
}

void add_block(int rows, int cols, matrix::BlockC from, matrix::BlockC to) {
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; col += kLanes) {
      simd::store(to.row(row) + col,
                  simd::load(to.row(row) + col) + simd::load(from.row(row) + col));
    }
  }
}

constexpr BiasStages kStages{add_time_bias, sum_time_gradients, add_block};

}  // namespace
}  // namespace tilewright::hstu

TILEWRIGHT_EXPORT_TABLE(tilewright::hstu::kStages)
