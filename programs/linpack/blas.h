// The system's BLAS, loaded at run time so that LD_PRELOAD and LD_LIBRARY_PATH choose it.
#pragma once

#include <string>

#include "linpack/layout.h"

namespace tilewright::linpack {

class Blas {
 public:
  // Throws BadInput if there is none.
  Blas();

  // Its file, and for OpenBLAS the version and the kernels that it chose.
  std::string name() const;
  void set_threads(int threads) const;

  // c -= a b. Each matrix is row-major or column-major.
  template <class T>
  void subtract(Strided<const T> a, Strided<const T> b, Strided<T> c) const;
  // b = l^-1 b, for a column-major unit lower triangle.
  template <class T>
  void solve(Strided<const T> l, Strided<T> b) const;

 private:
  void* find(const char* symbol) const;

  void* library_;
  void *dgemm_, *sgemm_, *dtrsm_, *strsm_;
};

}  // namespace tilewright::linpack
