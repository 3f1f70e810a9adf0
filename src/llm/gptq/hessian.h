// What GPTQ knows of a linear's inputs X: the Hessian H = X^T X, and a factor of it.
//
// GPTQ rounds the columns of W in turn, and corrects the later ones for each error through a factor
// of H^-1. That inverse is never formed here. With the columns placed in the reverse of their order
// and H = U^T U, a block b of places, once all after it are rounded, stands corrected as
//
//   W_b^T + U_bb^-1 U_b,after (W - Q)_after^T
//
// So only the diagonal blocks of U are inverted, and each row of W is a task of its own.
//
// A Hessian lies on the CPU or on a GPU, and its factor with it. On a GPU, work is queued on the
// context's stream, and constructors wait for theirs.
#pragma once

#include <memory>
#include <vector>

#include "llm/memory.h"
#include "matrix/kernel.h"

namespace tilewright::gptq {

using llm::is_gpu;

// A matrix of zeros, with the padding of Kernel::take_c.
class Zeros {
 public:
  Zeros(int64_t rows, int cols, Device device = {}, const Context& context = {});
  static int64_t bytes(int64_t rows, int cols);

  matrix::BlockC block() const { return block_; }

 private:
  Workspace on_host_;
  std::shared_ptr<std::byte> on_gpu_;
  matrix::BlockC block_;
};

class Hessian {
 public:
  explicit Hessian(int size, Device device = {}, const Context& context = {});
  static int64_t bytes(int size) { return Zeros::bytes(size, size); }

  int size() const { return size_; }
  Device device() const { return device_; }
  // Inputs lie on that device, and are summed in f32. A CPU first rounds them to bf16, as they are
  // when most models run, and needs their rows padded to whole vectors.
  void add(matrix::BlockC x, int rows, const Context& context);

 private:
  friend class Factor;

  int size_;
  Device device_;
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
  static int64_t device_bytes(int size);

  int size() const { return static_cast<int>(columns_.size()); }
  Device device() const { return device_; }
  int group_size() const { return group_size_; }
  double damping() const { return damping_; }
  // Those whose input was always 0. They are simply rounded.
  int dead_columns() const { return dead_columns_; }

  // Whether a group's grid is fitted only when its turn comes, to the corrected weights.
  bool fits_late() const { return fits_late_; }
  int column(int place) const { return columns_[place]; }
  const std::vector<int>& columns() const { return columns_; }
  // Of an error of 1, which is the square of U's diagonal: by place if fits_late(), or by column.
  const std::vector<float>& costs() const { return costs_; }
  matrix::BlockC upper() const { return upper_.block(); }
  // Blocks are counted back from the last place, and hold whole groups if fits_late().
  int block_size() const { return block_size_; }
  // The inverse of the diagonal block that starts at this place. On a GPU it is transposed.
  matrix::BlockC inverse_at(int first) const { return inverses_.block().at(first, 0); }

 private:
  // Of H times `scale`, and damped. False unless that is positive definite.
  bool factor_on_cpu(matrix::BlockC h, float scale, const Context& context);
  void load(matrix::BlockC h, float scale, const Context& context);
  bool factor_on_gpu(matrix::BlockC h, float scale, const Context& context);

  Device device_;
  int group_size_;
  double damping_;
  int dead_columns_ = 0;
  bool fits_late_;
  int block_size_;
  std::vector<int> columns_;
  std::vector<float> costs_;
  Zeros upper_, inverses_;
};

}  // namespace tilewright::gptq
