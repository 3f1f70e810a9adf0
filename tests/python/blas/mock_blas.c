/* A BLAS whose products only write MARK, so that a test sees who was called. INT is its integer. */
#include <stdlib.h>

void dgemm_(const char* trans_a, const char* trans_b, const INT* m, const INT* n, const INT* k,
            const double* alpha, const double* a, const INT* lda, const double* b, const INT* ldb,
            const double* beta, double* c, const INT* ldc) {
  *c = MARK;
}

void dsyrk_(const char* uplo, const char* trans, const INT* n, const INT* k, const double* alpha,
            const double* a, const INT* lda, const double* beta, double* c, const INT* ldc) {
  *c = MARK;
}

/* Like the reference CBLAS, it calls the Fortran name. It adds the last argument, which must
   have arrived whole. */
void cblas_dgemm(int order, int trans_a, int trans_b, INT m, INT n, INT k, double alpha,
                 const double* a, INT lda, const double* b, INT ldb, double beta, double* c,
                 INT ldc) {
  dgemm_("N", "N", &m, &n, &k, &alpha, a, &lda, b, &ldb, &beta, c, &ldc);
  *c += ldc;
}

void cblas_dsyrk(int order, int uplo, int trans, INT n, INT k, double alpha, const double* a,
                 INT lda, double beta, double* c, INT ldc) {
  *c = MARK;
}

#ifdef REFERENCE
int RowMajorStrg;
#endif

void xerbla_(void) { abort(); }
void cblas_xerbla(void) { abort(); }

INT idamax_(const INT* n, const double* x, const INT* stride) { return *n > 0; }

/* A module that has its BLAS built in, as torch has. */
double product_of_module(void) {
  const INT one = 1;
  double x = 0, c = 0;
  dgemm_("N", "N", &one, &one, &one, &x, &x, &one, &x, &one, &x, &c, &one);
  return c;
}
