#include "blas/arguments.h"

namespace tilewright::blas {
namespace {

bool is(char letter, char capital) { return letter == capital || letter == capital - 'A' + 'a'; }

bool is_transposition(char letter) { return is(letter, 'N') || is(letter, 'T') || is(letter, 'C'); }

// op(X), which is `rows` by `cols`, as it lies in memory.
struct Layout {
  int64_t rows, cols, leading;
  bool has_dense_columns;

  Layout(Order order, char trans, int64_t height, int64_t width, int64_t ld)
      : rows(height),
        cols(width),
        leading(ld),
        has_dense_columns((order == Order::column_major) == is(trans, 'N')) {}

  // The reference BLAS wants at least 1 even of an empty matrix. OpenBLAS's dgemm takes 0, so
  // programs may rely on that. Its dsyrk does not.
  bool fits() const { return leading >= (has_dense_columns ? rows : cols); }

  template <class T>
  matrix::Strided<T> at(T* data) const {
    return {data, rows, cols, has_dense_columns ? 1 : leading, has_dense_columns ? leading : 1};
  }
};

}  // namespace

Request read_dgemm(Order order, char trans_a, char trans_b, int64_t m, int64_t n, int64_t k,
                   double alpha, const double* a, int64_t lda, const double* b, int64_t ldb,
                   double beta, double* c, int64_t ldc) {
  const Layout left(order, trans_a, m, k, lda), right(order, trans_b, k, n, ldb);
  const Layout result(order, 'N', m, n, ldc);
  if (!is_transposition(trans_a)) return {1};
  if (!is_transposition(trans_b)) return {2};
  if (m < 0) return {3};
  if (n < 0) return {4};
  if (k < 0) return {5};
  if (!left.fits()) return {8};
  if (!right.fits()) return {10};
  if (!result.fits()) return {13};
  return {0, {alpha, left.at(a), right.at(b), beta, result.at(c)}};
}

Request read_dsyrk(Order order, char uplo, char trans, int64_t n, int64_t k, double alpha,
                   const double* a, int64_t lda, double beta, double* c, int64_t ldc) {
  const Layout left(order, trans, n, k, lda), result(order, 'N', n, n, ldc);
  if (!is(uplo, 'U') && !is(uplo, 'L')) return {1};
  if (!is_transposition(trans)) return {2};
  if (n < 0) return {3};
  if (k < 0) return {4};
  if (lda < 1 || !left.fits()) return {7};
  if (ldc < 1 || !result.fits()) return {10};
  const Triangle triangle = is(uplo, 'U') ? Triangle::upper : Triangle::lower;
  return {0, {alpha, left.at(a), left.at(a).transposed(), beta, result.at(c), triangle}};
}

}  // namespace tilewright::blas
