// What a level supplies to the matrix core. Operators use these through Kernel.
// None of these functions allocates, validates or starts a thread.
#pragma once

#include "matrix/blocks.h"

namespace tilewright::matrix {

struct Products {
  DType a_type, b_type;
  // `multiply` rounds m, n and k up to these. The extra rows and columns of C get unspecified
  // values, and the extra values along k must be zero in one operand and finite in the other.
  int m_step, n_step, k_step;
  int panel_cols;
  // Each element of C is one chain of sums over k, in order, whatever the block's shape.
  void (*multiply)(Shape shape, PanelA a, PanelB b, BlockC c, bool accumulate);
  // C = A B for a B that comes from memory. Each panel is fetched during the one before it, and the
  // panel at `then`, unless that is null, during the last.
  void (*multiply_weights)(Shape shape, PanelA a, PanelB b, BlockC c, const std::byte* then);
  // Turns the rows of a freshly packed panel into the form that this level multiplies. May be null.
  void (*encode_b)(std::byte* panel, int64_t words);
  // Bracket a thread's use of `multiply` and `spin`. Null where the level keeps no state.
  void (*enter)();
  void (*leave)();
  // Runs the level's multiply-add on registers alone, and returns the operations done.
  double (*spin)(int64_t rounds);
};

template <DType A, DType B>
struct ProductsOf : Products {};

// k is padded with zeros to a multiple of `k_step`. A narrow operand needs a source of its own
// type, and for int8, one whose rows run along k; a bf16 A may also be rounded from plain f32.
// Stages write the other kinds of A themselves.
struct Transfers {
  void (*copy_a)(DType operand, Source from, Form form, int m, int k, int k_step, PanelA to);
  void (*pack_b)(DType operand, Source from, Form form, int n, int k, int k_step, PanelB to);
  // Row i of C is multiplied by scales[i], unless `scales` is null. Only the plain form scales.
  void (*store_c)(BlockC from, Form form, int m, int n, const float* scales, Destination to);
  // Reads memory as fast as the level can. The sum keeps the loads alive.
  float (*stream)(const float* from, int64_t count);
};

}  // namespace tilewright::matrix
