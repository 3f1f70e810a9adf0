#include "ops/hstu/cpu/time_bias.h"

#include <cmath>
#include <memory>
#include <numeric>

namespace tilewright::hstu {
namespace {

constexpr int kSlotsPerBucket = 16;

const std::array<float, kTimeBuckets> kEdges = [] {
  std::array<float, kTimeBuckets> edges{};
  for (int bucket = 0; bucket < kTimeBuckets; ++bucket) {
    edges[bucket] = static_cast<float>(std::ceil(std::exp(kBucketWidth * bucket)) - 0.5);
  }
  return edges;
}();

Times take_times(Arena& arena, int count) {
  return {arena.take<int64_t>(count), arena.take<float>(count), arena.take<float>(count),
          arena.take<float>(count)};
}

void set(const Times& times, int index, int64_t time) {
  constexpr int64_t kPart = (1 << 22) - 1;
  times.exact[index] = time;
  times.high[index] = static_cast<float>(time >> 44) * 0x1p44F;
  times.middle[index] = static_cast<float>(time >> 22 & kPart) * 0x1p22F;
  times.low[index] = static_cast<float>(time & kPart);
}

Times from(const Times& times, int index) {
  return {times.exact + index, times.high + index, times.middle + index, times.low + index};
}

}  // namespace

TimeWeights::TimeWeights(const Problem& problem) : longest_(problem.longest()) {
  if (!problem.time) return;
  const auto& [timestamps, ts_w, pos_w] = *problem.time;
  by_bucket_.resize(kTimeBuckets);
  for (int bucket = 0; bucket < kTimeBuckets; ++bucket) {
    by_bucket_[bucket] =
        static_cast<float>(ts_w.real(std::min<int64_t>(bucket, ts_w.shape[0] - 1)));
  }
  by_offset_.resize(2 * longest_ + matrix::kPadding);
  for (int offset = 1 - longest_; offset < longest_; ++offset) {
    by_offset_[longest_ + offset] =
        static_cast<float>(pos_w.real(problem.max_seq_len - 1 + offset));
  }
}

BiasTables TimeWeights::tables(int offset) const {
  return {by_offset_.data() + (longest_ + offset), by_bucket_.data(), kEdges.data()};
}

TimeBiasTile::TimeBiasTile(Arena& arena, const Problem& problem, const Tiling& tiling,
                           bool keep_slots)
    : problem_(problem),
      queries_(take_times(arena, tiling.queries)),
      keys_(take_times(arena, tiling.keys)),
      slots_(keep_slots ? arena.take<int32_t>(int64_t{tiling.block.rows} * tiling.block.cols)
                        : nullptr) {}

// A query is placed at the time of the event that it predicts: the next one.
void TimeBiasTile::load_queries(int sequence, Interval rows) {
  first_row_ = rows.begin;
  const int next = problem_.sequences[sequence].position(rows.begin) + 1;
  for (int i = 0; i < rows.size(); ++i) {
    const int64_t event = std::min<int64_t>(next + i, problem_.max_seq_len - 1);
    set(queries_, i, problem_.time->timestamps.integer(sequence, event));
  }
}

void TimeBiasTile::load_keys(int sequence, Interval keys) {
  first_key_ = keys.begin;
  for (int j = 0; j < round_up(keys.size(), matrix::kPadding); ++j) {
    set(keys_, j,
        problem_.time->timestamps.integer(sequence, std::min(keys.begin + j, keys.end - 1)));
  }
}

TimeBlock TimeBiasTile::part(const Block& block) const {
  return {block.rows.size(), block.padded_cols, from(queries_, block.rows.begin - first_row_),
          from(keys_, block.keys.begin - first_key_), slots_};
}

TimeGradients::TimeGradients(Arena& arena, const Problem& problem, const Tiling& tiling)
    : longest_(problem.longest()),
      by_offset_(arena.take<float>(longest_ + tiling.keys + matrix::kPadding)),
      by_slot_(arena.take<float>(int64_t{kTimeBuckets} * kSlotsPerBucket)),
      offset_sums_(arena.take<ExactSum>(2 * int64_t{longest_})),
      bucket_sums_(arena.take<ExactSum>(kTimeBuckets)) {}

void TimeGradients::clear() {
  std::fill_n(by_slot_, kTimeBuckets * kSlotsPerBucket, 0.0F);
  std::uninitialized_value_construct_n(offset_sums_, 2 * longest_);
  std::uninitialized_value_construct_n(bucket_sums_, kTimeBuckets);
}

void TimeGradients::start_keys(const Sequence& sequence, Interval keys) {
  offsets_ = {keys.begin - (sequence.length - 1), keys.end - sequence.position(0)};
  std::fill_n(by_offset_, offsets_.size() + matrix::kPadding, 0.0F);
}

void TimeGradients::add(const BiasStages& stages, const TimeBlock& times, int offset,
                        matrix::BlockC g) {
  stages.sum_time_gradients(times, g, by_offset_ + (offset - offsets_.begin), by_slot_);
}

void TimeGradients::finish_tile() {
  for (int bucket = 0; bucket < kTimeBuckets; ++bucket) {
    float* slots = by_slot_ + bucket * kSlotsPerBucket;
    const float sum = std::reduce(slots, slots + kSlotsPerBucket);
    if (sum != 0) bucket_sums_[bucket].add(sum);
  }
  std::fill_n(by_slot_, kTimeBuckets * kSlotsPerBucket, 0.0F);
}

void TimeGradients::finish_keys() {
  for (int i = 0; i < offsets_.size(); ++i) {
    if (by_offset_[i] != 0) offset_sums_[longest_ + offsets_.begin + i].add(by_offset_[i]);
  }
}

void TimeGradients::write(std::span<const std::optional<TimeGradients>> shares,
                          const Problem& problem, const Gradients& out) {
  // The sum of entries [begin, end) of one table, over all workers.
  const auto total = [&](ExactSum* TimeGradients::* table, int64_t begin, int64_t end) {
    ExactSum sum;
    for (const auto& share : shares) {
      for (int64_t i = begin; share && i < end; ++i) sum.add(((*share).*table)[i]);
    }
    return sum.value();
  };
  if (const auto& d_ts_w = out.d_ts_w) {
    const int64_t last = d_ts_w->shape[0] - 1;  // it takes all longer times too
    for (int64_t b = 0; b <= last; ++b) {
      const int64_t end = b == last ? kTimeBuckets : std::min<int64_t>(b + 1, kTimeBuckets);
      d_ts_w->set(total(&TimeGradients::bucket_sums_, b, end), b);
    }
  }
  if (const auto& d_pos_w = out.d_pos_w) {
    const int longest = problem.longest();
    for (int64_t i = 0; i < d_pos_w->shape[0]; ++i) {
      const int64_t offset = i - (problem.max_seq_len - 1), at = longest + offset;
      const bool used = std::abs(offset) < longest;
      d_pos_w->set(used ? total(&TimeGradients::offset_sums_, at, at + 1) : 0, i);
    }
  }
}

}  // namespace tilewright::hstu
