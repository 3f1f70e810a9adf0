// The counts of calls that TILEWRIGHT_BLAS_COUNTS prints at exit.
#pragma once

#include "blas/product.h"

namespace tilewright::blas {

enum class Route : std::uint8_t {
  emulated,
  host,    // the program's own BLAS
  native,  // our DGEMM, for a program that has none
};

void count(Routine routine, Route route);

}  // namespace tilewright::blas
