// What GPTQ knows of a linear's inputs X: the Hessian H = X^T X, and a factor of it.
//
// GPTQ rounds the columns of W in turn, and corrects the later ones for each error through a factor
// of H^-1. That inverse is never formed here. With the columns placed in the reverse of their order
// and H = U^T U, a block b of places, once all after it are rounded, stands corrected as
//
//   W_b^T + U_bb^-1 U_b,after (W - Q)_after^T
//
// So only the diagonal blocks of U are inverted, and each row of W is a task of its own.
#pragma once

#include <vector>

#include "matrix/kernel.h"

namespace tilewright::gptq {

// A matrix of zeros, with the padding of Kernel::take_c.
class Zeros {
 public:
  Zeros(int64_t rows, int cols);
  matrix::BlockC block() const { return block_; }

 private:
  Workspace memory_;
  matrix::BlockC block_;
};

class Hessian {
 public:
  explicit Hessian(int size);

  int size() const { return size_; }
  // Inputs are rounded to bf16, as they are when most models run, and summed in f32. Their rows
  // must be padded to whole vectors.
  void add(matrix::BlockC x, int rows, const Context& context);

 private:
  friend class Factor;

  int size_;
  Zeros sums_;
};

struct FactorOptions {
  int group_size;  // must divide the Hessian's size
  // Columns go by falling H_jj. Grids are then fixed beforehand, so files need no order of their
  // own.
  bool act_order;
  double damping;  // times the mean of H_jj is added to each. Raised until H can be factored
};

class Factor {
 public:
  // Throws Error if the inputs were not finite.
  Factor(Hessian& hessian, const FactorOptions& options, const Context& context);

  int size() const { return static_cast<int>(columns_.size()); }
  int group_size() const { return group_size_; }
  double damping() const { return damping_; }
  // Those whose input was always 0. They are simply rounded.
  int dead_columns() const { return dead_columns_; }

  // Whether a group's grid is fitted only when its turn comes, to the corrected weights.
  bool fits_late() const { return fits_late_; }
  int column(int place) const { return columns_[place]; }
  matrix::BlockC upper() const { return upper_.block(); }
  // Blocks are counted back from the last place, and hold whole groups if fits_late().
  int block_size() const { return block_size_; }
  // The inverse of the diagonal block that starts at this place.
  matrix::BlockC inverse_at(int first) const { return inverses_.block().at(first, 0); }

 private:
  void load(const Hessian& hessian, float mean, const Context& context);

  int group_size_;
  double damping_;
  int dead_columns_ = 0;
  bool fits_late_;
  int block_size_;
  std::vector<int> columns_;
  Zeros upper_, inverses_;
};

}  // namespace tilewright::gptq
