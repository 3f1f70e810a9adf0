// The experts, in two phases.
//
// Gate and up go by expert: a task gathers a piece's rows and leaves their hidden values.
// Down goes by output: a task owns a slab of y, which stays in L2 while it adds every expert's
// share. So no expert's output is ever stored, and the sums need no atomics and have one order.
#pragma once

#include "ops/moe/cpu/assignment.h"

namespace tilewright::moe {

class ExpertWorker {
 public:
  ExpertWorker(Arena& arena, const Call& call, const Assignment& assignment);

  void gate_and_up(int index, int part);
  void down(int first_token, int first_col);

 private:
  // Into sums_. `then` is the panel that will be needed next, or null.
  void multiply(const PackedMatrices& weights, int rows, int cols, matrix::PanelA a,
                matrix::PanelB b, const std::byte* then) const;
  void gather(const Piece& piece);
  void finish_hidden(const Piece& piece, matrix::BlockC hidden);
  Piece within(Piece piece, int first_token, int tokens) const;

  const Call& call_;
  const Layer& layer_;
  const matrix::Kernel& kernel_;
  const Assignment& assignment_;
  matrix::PanelA rows_;
  float* scales_;
  matrix::BlockC sums_, hidden_, slab_;
  matrix::QuantizedKernel::Buffers buffers_;
};

}  // namespace tilewright::moe
