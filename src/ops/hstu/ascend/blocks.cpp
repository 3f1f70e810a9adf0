#include "ops/hstu/ascend/blocks.h"

#include <algorithm>

namespace tilewright::hstu::npu {
namespace {

constexpr int kStrip = ascend::kFractalSide;

// A word for each row of each strip, in the order of the scores in the ring.
std::vector<uint16_t> mask_words(const Mask& mask, Interval queries, Interval keys, bool nz) {
  constexpr int kStripsAtOnce = 64 / kStrip, kChunkStrips = kChunkSide / kStrip;
  const int rows = round_up(queries.size(), kStrip), strips = ceil_div(keys.size(), kStrip);
  const auto place = [&](int row, int strip) {
    if (nz) return strip * rows + row;
    const int first = round_down(strip, kChunkStrips);
    return first * rows + row * std::min(kChunkStrips, strips - first) + strip - first;
  };
  std::vector<uint16_t> words(static_cast<size_t>(rows) * strips);
  for (int row = queries.begin; row < queries.end; ++row) {
    const Mask::Row seen = mask.row(row);
    uint64_t bits = 0;
    for (int strip = 0; strip < strips; ++strip, bits >>= kStrip) {
      if (strip % kStripsAtOnce == 0) bits = mask.visible(row, seen, keys.begin + strip * kStrip);
      words[place(row - queries.begin, strip)] = static_cast<uint16_t>(bits);
    }
  }
  return words;
}

Side side_of(int64_t first_row, int first_position, Interval rows) {
  return {first_row + rows.begin, first_position + rows.begin, static_cast<uint8_t>(rows.size()), 0,
          false};
}

}  // namespace

void Blocks::select(int sequence) {
  if (sequence == sequence_) return;
  sequence_ = sequence;
  masks_.clear();
  block_factors_.clear();
  covers_.resize(ceil_div(selected().queries, layout_.block_queries));
  const Mask mask = problem_.mask(sequence);
  for (int i = 0; i < query_blocks(); ++i) covers_[i] = mask.cover(queries(i));
}

Side Blocks::query_side(int i) const {
  return side_of(selected().query_row, selected().position(0), queries(i));
}

Step Blocks::step(int i, int j, int head) {
  Step step{};
  step.queries = query_side(i);
  step.keys = side_of(selected().key_row, 0, keys(j));
  step.sequence = sequence_;
  step.head = head;
  step.mask = mask(i, j);
  step.factors = factors(i);
  return step;
}

void Blocks::forget_constants() {
  masks_.clear();
  block_factors_.clear();
  constants_.clear();
  offsets_.clear();
}

// The operands' padding is 0 and so gives weights of 0, unless a bias's garbage is added to it.
int32_t Blocks::mask(int i, int j) {
  const bool has_padding = queries(i).size() % kStrip != 0 || keys(j).size() % kStrip != 0;
  if (covers_[i].full.contains(keys(j)) && !(problem_.rab && has_padding)) return kNone;
  const auto [known, is_new] = masks_.try_emplace({i, j});
  if (is_new) {
    const auto words = mask_words(problem_.mask(sequence_), queries(i), keys(j), layout_.nz);
    known->second = intern(std::as_bytes(std::span(words)));
  }
  return known->second;
}

int32_t Blocks::factors(int i) {
  if (factors_.empty()) return kNone;
  const auto [known, is_new] = block_factors_.try_emplace(i);
  if (is_new) {
    const Side side = query_side(i);
    std::vector<float> padded(round_up<int>(side.count, kStrip));
    std::ranges::copy(factors_.subspan(side.row, side.count), padded.begin());
    known->second = intern(std::as_bytes(std::span(padded)));
  }
  return known->second;
}

int32_t Blocks::intern(std::span<const std::byte> bytes) {
  const auto [known, is_new] =
      offsets_.try_emplace({reinterpret_cast<const char*>(bytes.data()), bytes.size()},
                           static_cast<int32_t>(constants_.size()));
  if (is_new) constants_ += known->first;
  return known->second;
}

}  // namespace tilewright::hstu::npu
