// A panel, which is one block of columns from the diagonal down, and its LU factorisation.
//
// Each rank of the panel's process column holds, column-major:
//
//   [ L1 \ U1 ]   the diagonal block, of which every one of them has a copy
//   [   L2    ]   its own rows below that
//
// and then the pivots, as one more column. That is also the message which its process row gets.
// With the diagonal block everywhere, a rank runs the plain serial algorithm on what it holds, and
// only the choice of each pivot is collective.
#pragma once

#include "linpack/arithmetic.h"
#include "linpack/grid.h"

namespace tilewright::linpack {

template <class T>
struct Panel {
  Panel(const Layout& layout, int64_t block, T* memory)
      : index(block),
        span(layout.block(block)),
        below(layout.rows.local({span.end, layout.n})),
        values{memory, width() + below.size(), width(), 1,
               padded_stride<T>(width() + below.size())} {}

  // The elements that any panel needs.
  static int64_t capacity(const Layout& layout) {
    const int64_t block = layout.rows.block;
    return padded_stride<T>(std::min(block + layout.local_rows(), layout.n)) * (block + 1);
  }

  int64_t width() const { return span.size(); }
  Strided<T> top() const { return values.block(0, 0, width(), width()); }
  Strided<T> bottom() const { return values.block(width(), 0, below.size(), width()); }
  // Global row span.first + i was exchanged with row pivots()[i], for i in order.
  int32_t* pivots() const { return reinterpret_cast<int32_t*>(&values(0, width())); }

  int64_t index;
  Range span;   // its global columns, and the diagonal block's global rows
  Range below;  // the local rows of L2
  Strided<T> values;
};

// Copies the panel out of the matrix and factors it. Collective over its process column, whose
// ranks all return false if a pivot was zero.
template <class T>
bool factor_panel(const Panel<T>& panel, Strided<const T> matrix, const Grid& grid,
                  const Variant& variant, const Arithmetic<T>& arithmetic, const Poll& poll);

}  // namespace tilewright::linpack
