// One tile of the backward pass: five products a block, on operands that are each packed once.
//
//   x = q k^T + R        dp = dout v^T        p, g from x and dp
//   dv^T += dout^T p     dk^T += q^T g        dq += g k
//
// dk and dv are summed transposed. That makes p and g B operands, which a stage can write row by
// row, so nothing the size of the scores is ever transposed: only q, dout, dk and dv are.
#pragma once

#include "ops/hstu/cpu/scores.h"

namespace tilewright::hstu {

class BackwardTile {
 public:
  BackwardTile(Arena& arena, const Call& call, const Gradients& gradients);

  void select(int sequence, int head);
  void load_keys(Interval keys);
  void load_queries(Interval rows);

  // The gradients that belong to the loaded keys: dk, dv and the biases'. They are summed from
  // start_keys(), over the tiles that add() is given, to finish_keys().
  void start_keys();
  void finish_keys();

  // Adds the loaded tile's share to the keys' gradients, and to `dq` if that is given.
  enum class Keys { add, skip };
  void add(Keys keys, std::optional<matrix::BlockC> dq);

  std::optional<TimeGradients>& time_gradients() { return time_gradients_; }

 private:
  void add_key_gradients(const Block& block);
  void store_rab_gradient() const;
  const Sequence& sequence() const { return call_.problem.sequences[sequence_]; }

  const Call& call_;
  const matrix::Kernel& kernel_;
  const Gradients& gradients_;
  Scores scores_;
  matrix::PanelA dout_, dout_transposed_, q_transposed_;
  matrix::PanelB v_transposed_, k_;
  matrix::BlockC dk_transposed_, dv_transposed_;
  GradientBlock block_;
  matrix::BlockC drab_{};  // [queries of the sequence][keys]
  std::optional<TimeGradients> time_gradients_;
  int sequence_ = 0, head_ = 0;
  Interval rows_, keys_;
};

}  // namespace tilewright::hstu
