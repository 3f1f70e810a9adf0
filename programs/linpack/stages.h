// Linpack's own vector kernels, for T = double and float. Compiled per vector width.
#pragma once

#include "matrix/strided.h"

namespace tilewright::linpack {

// Maps x -> multiplier x + increment (mod 2^64), one for each of some columns.
struct Jumps {
  const uint64_t* multipliers;
  const uint64_t* increments;
  int64_t count;
};

template <class T>
struct Stages {
  // row[j] = 1/2 - 2^-64 jumps[j](seed), in FP64 and then rounded to T.
  void (*generate)(uint64_t seed, const Jumps& jumps, T* row);
  // The sum of |x|.
  T (*magnitude)(const T* x, int64_t count);
  // The first index of the greatest |x|, passing over NaN. `count` is positive.
  int64_t (*largest)(const T* x, int64_t count);
  void (*scale)(T factor, T* x, int64_t count);
  void (*swap)(T* x, T* y, int64_t count);
  // y += a x, for a row-major a.
  void (*add_product)(matrix::Strided<const T> a, const T* x, T* y);
  // c -= a b, for column-major a and c. Nothing is packed, so it suits a small b.
  void (*subtract)(matrix::Strided<const T> a, matrix::Strided<const T> b, matrix::Strided<T> c);
  // to = from, where `from` is row-major and `to` column-major.
  void (*transpose)(matrix::Strided<const T> from, matrix::Strided<T> to);
};

}  // namespace tilewright::linpack
