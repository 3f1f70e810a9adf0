// Applying a panel's row exchanges to other columns.
//
// Composed, its nb exchanges bring nb rows up to become U, and send at most nb rows of the diagonal
// block down to the places that those left. Every rank of the process column ends with all of U.
// On the way the rows lie in one staging matrix, in the order of their ranks, counted from the
// diagonal block's:
//
//   [ the rows going down, by receiver | U's rows from rank 0 | from rank 1 | ... ]
#pragma once

#include "linpack/panel.h"

namespace tilewright::linpack {

template <class T>
class RowSwapper {
 public:
  // The elements of memory that it needs.
  static int64_t capacity(const Layout& layout) {
    if (layout.rows.parts == 1) return 0;
    return 3 * layout.rows.block * padded_stride<T>(layout.local_cols());
  }

  RowSwapper(const Grid& grid, const Swapping& swapping, const Arithmetic<T>& arithmetic, T* memory)
      : grid_(grid), swapping_(swapping), arithmetic_(arithmetic), memory_(memory) {}

  // Swaps within `columns`, which has all local rows, and returns U. That is in place on the
  // diagonal block's rank, and elsewhere a copy which lasts until the next call.
  // Collective over the process column.
  Strided<T> apply(const Panel<T>& panel, Strided<T> columns) const;

 private:
  Strided<T> apply_alone(const Panel<T>& panel, Strided<T> columns) const;

  const Grid& grid_;
  Swapping swapping_;
  const Arithmetic<T>& arithmetic_;
  T* memory_;
};

}  // namespace tilewright::linpack
