/* An ordinary BLAS program, to run with libtilewright_blas.so preloaded: see docs/gemm.md.
 *
 *   cc examples/dgemm.c -lblas -o dgemm
 */
#include <cblas.h>
#include <stdio.h>

int main(void) {
  /* Summed from left to right in FP64, this gives 0. */
  const double a[] = {1e16, 1, -1e16}, b[] = {1, 1, 1};
  double c;
  cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 1, 1, 3, 1.0, a, 3, b, 1, 0.0, &c, 1);
  printf("1e16 + 1 - 1e16 = %g\n", c);
}
