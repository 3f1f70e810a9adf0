// The (token, expert) pairs sorted by expert, so that each expert's weights are read once.
#pragma once

#include <span>

#include "ops/moe/cpu/call.h"

namespace tilewright::moe {

// Some consecutive pairs of one expert, in the order of their tokens.
struct Piece {
  int bank, expert;
  int first, rows;
};

// The pairs of one bank. Only the hidden values are kept per pair, never a row of width D.
struct Pairs {
  int32_t* tokens;
  float* factors;  // the routing weight, and once the hidden row is quantised, times its scale
  matrix::PanelA hidden;
};

class Assignment {
 public:
  Assignment(Arena& arena, const Call& call);

  // On one thread, between barriers.
  void build(int workers);

  // The shared expert's first, then by expert. A big expert has several.
  std::span<const Piece> pieces() const { return {pieces_, static_cast<size_t>(count_)}; }
  const Pairs& pairs(int bank) const { return pairs_[bank]; }

  // With too few pieces for the threads, each is split into parts by hidden columns. Those parts
  // meet in memory of the piece's own, and whoever finishes the last makes it an operand.
  int parts() const { return parts_; }
  // Whether each worker has one equal part of every piece. It should then keep to it from call to
  // call, so that its caches hold only its own share of the weights.
  bool is_even() const { return even_; }
  matrix::BlockC meeting_place(const Piece& piece) const;
  bool finishes_last(int piece) const;

 private:
  void add_pieces(int bank, int expert, int first, int rows);

  const Call& call_;
  std::array<Pairs, 2> pairs_;
  int32_t* starts_;  // [E + 2]
  Piece* pieces_;
  int32_t* parts_done_;
  matrix::BlockC meeting_;
  int count_ = 0;
  int parts_ = 1;
  bool even_ = false;
};

}  // namespace tilewright::moe
