#include "ops/hstu/cpu/blocks.h"

#include <bit>

#include "ops/hstu/dropout.h"

namespace tilewright::hstu {
namespace {

// Stages read the 64-bit words that are written here as 16-bit ones.
static_assert(std::endian::native == std::endian::little);
constexpr int kWordBits = 64;
constexpr int kGroupsPerWord = kWordBits / 16;

}  // namespace

BlockWalker::BlockWalker(Arena& arena, const Problem& problem, const Backend& backend,
                         BlockShape shape, int edge_rows)
    : problem_(problem),
      backend_(backend),
      shape_(shape),
      edge_rows_(std::min(edge_rows, shape.rows)),
      col_step_(std::max(backend.kernel.n_step(), backend.kernel.k_step())),
      words_(shape.cols / kWordBits),
      bits_(arena.take<uint64_t>(int64_t{shape.rows} * words_)) {}

Visibility BlockWalker::visibility(int first_col) const {
  return {reinterpret_cast<BitGroup*>(bits_) + first_col / 16, int64_t{words_} * kGroupsPerWord};
}

Visibility BlockWalker::show_all(int rows, int padded_rows) const {
  std::fill(bits_, bits_ + rows * words_, ~uint64_t{0});
  std::fill(bits_ + rows * words_, bits_ + padded_rows * words_, 0);
  return visibility();
}

Block BlockWalker::whole(Interval rows, Interval keys) const {
  const int padded_rows = round_up(rows.size(), backend_.kernel.k_step());
  return {rows, keys, padded_rows, keys.size(),
          padded_rows == rows.size() ? Visibility{} : show_all(rows.size(), padded_rows)};
}

Block BlockWalker::trimmed(const Mask& mask, Interval rows, Interval keys) const {
  const Cover cover = mask.cover(rows);
  if (!cover.touches(keys)) return {};
  if (cover.full.contains(keys)) return whole(rows, keys);

  std::array<uint64_t, kMaxBlockCols / kWordBits> seen{};
  uint64_t* bits = bits_;
  for (int row = rows.begin; row < rows.end; ++row) {
    const Mask::Row intervals = mask.row(row);
    for (int word = 0, first = keys.begin; first < keys.end; ++word, first += kWordBits) {
      *bits = mask.visible(row, intervals, first);
      seen[word] |= *bits++;
    }
  }
  const int padded_rows = round_up(rows.size(), backend_.kernel.k_step());
  std::fill(bits, bits_ + padded_rows * words_, 0);

  Interval cols;
  for (int word = 0; word < words_; ++word) {
    if (seen[word] == 0) continue;
    const int first = word * kWordBits;  // a multiple of every level's panel
    cols = cols | Interval{first, first + kWordBits - std::countl_zero(seen[word])};
  }
  return {rows,
          {keys.begin + cols.begin, keys.begin + cols.end},
          padded_rows,
          round_up(cols.size(), col_step_),
          visibility(cols.begin)};
}

Block BlockWalker::with_dropout(Block block, int sequence, int head) const {
  if (block.visible.bits == nullptr) block.visible = show_all(block.rows.size(), block.padded_rows);
  const auto threshold = static_cast<float>(problem_.dropout_p * kDropoutDraws);
  for (int row = 0; row < block.rows.size(); ++row) {
    const int position = problem_.sequences[sequence].position(block.rows.begin + row);
    backend_.stages.drop(block.visible.bits + row * block.visible.stride, block.padded_cols,
                         dropout_row_key(problem_.dropout_seed, sequence, head, position),
                         block.keys.begin, threshold);
  }
  return block;
}

}  // namespace tilewright::hstu
