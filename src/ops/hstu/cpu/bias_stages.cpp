#include "ops/hstu/cpu/bias_stages.h"

#include "core/dispatch.h"
#include "simd/elementary.h"

namespace tilewright::hstu {
namespace {

using simd::IntVec;
using simd::kLanes;
using simd::Vec;

constexpr float kBucketsPerOctave = 0.693147181 / 0.301;

// The estimate below is within 3e-5 of ln(distance) / 0.301. Closer than this to a whole number,
// which one score in 8000 is, the exact formula decides.
constexpr float kDoubt = 6e-5F;

[[gnu::noinline, gnu::cold]] IntVec settle(IntVec buckets, uint32_t doubtful, int64_t query,
                                           const int64_t* keys) {
  for (; doubtful != 0; doubtful &= doubtful - 1) {
    const int lane = __builtin_ctz(doubtful);
    buckets[lane] = time_bucket(query, keys[lane]);
  }
  return buckets;
}

void add_time_bias(const TimeBlock& given, const float* by_offset, const float* by_bucket,
                   matrix::BlockC x) {
  const auto [rows, cols, queries, keys, slots] = given;
  for (int row = 0; row < rows; ++row) {
    const float high = queries.high[row], middle = queries.middle[row], low = queries.low[row];
    for (int col = 0; col < cols; col += kLanes) {
      const Vec distance =
          ((high - simd::load(keys.high + col)) + (middle - simd::load(keys.middle + col))) +
          (low - simd::load(keys.low + col));
      // 0 and 1 are in bucket 0, as is 1.2, which is clear of its edges.
      const Vec octaves = simd::log2(simd::max(simd::abs(distance), simd::splat(1.2F)));
      const Vec upper = octaves * kBucketsPerOctave + kDoubt;
      auto buckets = simd::convert<IntVec>(upper);
      const uint32_t doubtful =
          simd::less_bits(upper - simd::convert<Vec>(buckets), simd::splat(2 * kDoubt));
      if (doubtful != 0) buckets = settle(buckets, doubtful, queries.exact[row], keys.exact + col);

      const Vec bias =
          simd::load(by_offset + (col - row)) + simd::look_up<kTimeBuckets>(by_bucket, buckets);
      simd::store(x.row(row) + col, simd::load(x.row(row) + col) + bias);
      if (slots != nullptr) {
        simd::store(slots + row * cols + col,
                    buckets * 16 + simd::as<IntVec>(simd::lane_numbers()));
      }
    }
  }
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
