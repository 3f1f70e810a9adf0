/* caller ROUTINE ORDER FIRST SECOND M N K LDA LDB LDC: one call on matrices of ones, with alpha 1
   and beta 0. It prints what its error handlers are told, and then c[0], which was -1.
   FIRST and SECOND are the two letters or enums. INT is its integer. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void dgemm_(const char*, const char*, const INT*, const INT*, const INT*, const double*,
            const double*, const INT*, const double*, const INT*, const double*, double*,
            const INT*);
void dsyrk_(const char*, const char*, const INT*, const INT*, const double*, const double*,
            const INT*, const double*, double*, const INT*);
void cblas_dgemm(int, int, int, INT, INT, INT, double, const double*, INT, const double*, INT,
                 double, double*, INT);
void cblas_dsyrk(int, int, int, INT, INT, double, const double*, INT, double, double*, INT);

#if HANDLERS >= 1
void xerbla_(const char* name, const INT* position, size_t length) {
  printf("xerbla '%.*s' %d\n", (int)length, name, (int)*position);
}
#endif
#if HANDLERS >= 2
void cblas_xerbla(INT position, const char* name, const char* format, ...) {
  printf("cblas_xerbla '%s' %d\n", name, (int)position);
}
#endif

int main(int argc, char** argv) {
  const int order = atoi(argv[2]), first = atoi(argv[3]), second = atoi(argv[4]);
  const INT m = atoll(argv[5]), n = atoll(argv[6]), k = atoll(argv[7]);
  const INT lda = atoll(argv[8]), ldb = atoll(argv[9]), ldc = atoll(argv[10]);
  const double one = 1, zero = 0;
  double x[64], c[64] = {-1};
  for (int i = 0; i < 64; ++i) x[i] = 1;

  if (!strcmp(argv[1], "dgemm"))
    dgemm_(argv[3], argv[4], &m, &n, &k, &one, x, &lda, x, &ldb, &zero, c, &ldc);
  if (!strcmp(argv[1], "dsyrk")) dsyrk_(argv[3], argv[4], &n, &k, &one, x, &lda, &zero, c, &ldc);
  if (!strcmp(argv[1], "cblas_dgemm"))
    cblas_dgemm(order, first, second, m, n, k, 1, x, lda, x, ldb, 0, c, ldc);
  if (!strcmp(argv[1], "cblas_dsyrk"))
    cblas_dsyrk(order, first, second, n, k, 1, x, lda, 0, c, ldc);
  printf("%.0f\n", c[0]);
}
