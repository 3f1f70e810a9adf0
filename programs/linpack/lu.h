// Right-looking LU with partial pivoting on the grid, and solving with its factors.
//
// For each panel: its process column factors it; every process row broadcasts it; and all ranks
//
//   swap its pivot rows,     U = L1^-1 U,     A22 = A22 - L2 U.
//
// With a look-ahead of d, a panel's owners bring its columns up to date and factor it d steps
// early, so that it travels while all ranks work on the updates before it. b is eliminated along
// with A, and so solving takes only a back substitution.
#pragma once

#include <deque>

#include "core/workspace.h"
#include "linpack/broadcast.h"
#include "linpack/swap.h"

namespace tilewright::linpack {

// All of a rank's large arrays.
template <class T>
struct Storage {
  Storage(Arena& arena, const Layout& layout, int depth)
      : slots(std::clamp<int64_t>(layout.blocks(), 1, int64_t{depth} + 1)),
        panels(arena.take<T>(slots * Panel<T>::capacity(layout))),
        swaps(arena.take<T>(RowSwapper<T>::capacity(layout))),
        matrix{nullptr, layout.local_rows(), layout.local_cols(),
               padded_stride<T>(layout.local_cols()), 1} {
    matrix.data = arena.take<T>(matrix.rows * matrix.row_stride);
  }

  int64_t slots;  // for panels in flight
  T* panels;
  T* swaps;
  Strided<T> matrix;
};

// Told the share of the flops that is done, after each panel.
using Progress = std::function<void(double)>;

// Every member function is collective.
template <class T>
class Lu {
 public:
  // Keeping L allows solve(), and costs as many swaps again.
  Lu(const Grid& grid, const Variant& variant, const Compute& compute, const Storage<T>& storage,
     bool keeps_l, Phases& phases);

  // Returns false if the matrix is singular.
  bool factor(const Progress& progress = {});
  // A^-1 b, for the b that was factored with A.
  std::vector<T> solution() const;
  // A^-1 y.
  std::vector<T> solve(std::vector<T> y) const;

 private:
  struct InFlight {
    InFlight(const Panel<T>& sent, Route route, const Grid& grid)
        : panel(sent),
          broadcast(sent.values.block(0, 0, sent.values.rows, sent.width() + 1), route,
                    grid.cols.owner(sent.span.first), sent.index, grid.row) {}

    Panel<T> panel;
    Broadcast broadcast;
  };

  void launch(int64_t block);
  void apply(int64_t block, Range cols);
  void keep_l(int64_t block);
  const Panel<T>& await(int64_t block);
  bool poll();

  const Grid& grid_;
  Variant variant_;
  Arithmetic<T> arithmetic_;
  Storage<T> storage_;
  RowSwapper<T> swapper_;
  bool keeps_l_;
  Phases& phases_;
  std::deque<InFlight> in_flight_;
  std::vector<int32_t> pivots_;  // if L is kept
  bool singular_ = false;
};

}  // namespace tilewright::linpack
