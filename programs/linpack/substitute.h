// Solving with one of the triangular factors, where it lies on the grid.
#pragma once

#include "linpack/arithmetic.h"
#include "linpack/grid.h"

namespace tilewright::linpack {

enum class Factor { unit_lower, upper };

// x = F^-1 y. Every rank gives all of y and gets all of x.
template <class T>
std::vector<T> substitute(Factor factor, Strided<const T> matrix, const std::vector<T>& y,
                          const Grid& grid, const Arithmetic<T>& arithmetic);

}  // namespace tilewright::linpack
