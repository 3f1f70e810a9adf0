// BLAS's arguments, checked as the reference BLAS checks them.
#pragma once

#include "blas/product.h"

namespace tilewright::blas {

enum class Order : std::uint8_t { column_major, row_major };

struct Request {
  int bad_argument = 0;  // the first one's position in the Fortran call, from 1; 0 if all are good
  Product product = {};
};

// `trans_a`, `trans_b`, `trans` and `uplo` are Fortran's letters, in either case.
Request read_dgemm(Order order, char trans_a, char trans_b, int64_t m, int64_t n, int64_t k,
                   double alpha, const double* a, int64_t lda, const double* b, int64_t ldb,
                   double beta, double* c, int64_t ldc);
Request read_dsyrk(Order order, char uplo, char trans, int64_t n, int64_t k, double alpha,
                   const double* a, int64_t lda, double beta, double* c, int64_t ldc);

}  // namespace tilewright::blas
