#include "ops/moe/cpu/assignment.h"

#include <algorithm>
#include <atomic>

namespace tilewright::moe {
namespace {

// AMX reads whole tiles, past a piece's last row, hence the spare rows.
Pairs take_pairs(Arena& arena, const Layer& layer, const Bank& bank, int64_t count) {
  if (bank.count == 0) return {};
  return {arena.take<int32_t>(count), arena.take<float>(count),
          layer.take_a(arena, bank.down, count + layer.kernel.m_step() - 1)};
}

// Each expert in use may end in a short piece.
int64_t most_pieces(const Sizes& s, int rows) {
  const int64_t pairs = int64_t{s.tokens} * s.top_k;
  return std::min<int64_t>(s.experts, pairs) + pairs / rows + ceil_div(s.tokens, rows);
}

// Pieces are split only when there are fewer than min_tasks.
int64_t most_split_rows(const Sizes& s, const Plan& plan) {
  return std::min(int64_t{s.tokens} * (s.top_k + 1), int64_t{plan.min_tasks - 1} * plan.rows);
}

}  // namespace

Assignment::Assignment(Arena& arena, const Call& call)
    : call_(call),
      pairs_{take_pairs(arena, call.layer, call.layer.routed(),
                        int64_t{call.sizes.tokens} * call.sizes.top_k),
             take_pairs(arena, call.layer, call.layer.shared(), call.sizes.tokens)},
      starts_(arena.take<int32_t>(call.sizes.experts + 2)),
      pieces_(arena.take<Piece>(most_pieces(call.sizes, call.plan.rows))),
      parts_done_(arena.take<int32_t>(call.plan.min_tasks)),
      meeting_(matrix::Kernel::take_c(arena, most_split_rows(call.sizes, call.plan),
                                      std::max(call.sizes.hidden, call.sizes.shared_hidden))) {}

// Even pieces, so that none is left with a few rows for a whole pass over the weights.
void Assignment::add_pieces(int bank, int expert, int first, int rows) {
  for (int left = ceil_div(rows, call_.plan.rows); left > 0; --left) {
    const int some = ceil_div(rows, left);
    pieces_[count_++] = {bank, expert, first, some};
    first += some;
    rows -= some;
  }
}

void Assignment::build(int workers) {
  const Sizes& sizes = call_.sizes;
  const Tokens& tokens = call_.tokens;
  if (sizes.shared_hidden > 0) {
    for (int token = 0; token < sizes.tokens; ++token) pairs_[1].tokens[token] = token;
    std::copy_n(tokens.shared_gates, sizes.tokens, pairs_[1].factors);
    add_pieces(1, 0, 0, sizes.tokens);
  }

  // A counting sort. Skipped pairs, with the id E, land behind all the others.
  std::fill_n(starts_, sizes.experts + 2, 0);
  for (int pair = 0; pair < sizes.tokens * sizes.top_k; ++pair) ++starts_[tokens.ids[pair] + 1];
  for (int expert = 0; expert < sizes.experts; ++expert) {
    if (starts_[expert + 1] > 0) add_pieces(0, expert, starts_[expert], starts_[expert + 1]);
    starts_[expert + 1] += starts_[expert];
  }
  for (int token = 0, pair = 0; token < sizes.tokens; ++token) {
    for (int k = 0; k < sizes.top_k; ++k, ++pair) {
      const int at = starts_[tokens.ids[pair]]++;
      pairs_[0].tokens[at] = token;
      pairs_[0].factors[at] = tokens.weights[pair];
    }
  }

  if (count_ == 0 || count_ >= call_.plan.min_tasks) return;
  const int runs = call_.layer.routed().runs();
  even_ = runs % workers == 0;
  parts_ = even_ ? workers : std::min(ceil_div(call_.plan.min_tasks, count_), runs);
  std::fill_n(parts_done_, count_, 0);
}

matrix::BlockC Assignment::meeting_place(const Piece& piece) const {
  const bool after_shared = piece.bank == 0 && call_.sizes.shared_hidden > 0;
  return meeting_.at(piece.first + (after_shared ? call_.sizes.tokens : 0), 0);
}

bool Assignment::finishes_last(int piece) const {
  return parts_ == 1 ||
         std::atomic_ref(parts_done_[piece]).fetch_add(1, std::memory_order_acq_rel) == parts_ - 1;
}

}  // namespace tilewright::moe
