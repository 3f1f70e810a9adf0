// What any spelling of dgemm or dsyrk asks for.
#pragma once

#include "matrix/strided.h"
#include "tilewright/emulated_gemm.h"

namespace tilewright::blas {

enum class Routine : std::uint8_t { dgemm, dsyrk };

// c = alpha a b + beta c, with transpositions and storage order folded into the strides.
struct Product {
  double alpha;
  matrix::Strided<const double> a, b;
  double beta;
  matrix::Strided<double> c;
  Triangle triangle = Triangle::both;

  Routine routine() const { return triangle == Triangle::both ? Routine::dgemm : Routine::dsyrk; }
};

}  // namespace tilewright::blas
