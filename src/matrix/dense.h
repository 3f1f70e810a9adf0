// BLAS's level 3 on the caller's own f64 or f32 matrices, in place.
//
// Nothing is validated: shapes must agree, and an output must overlap neither itself nor an input.
// Any strides work, and a stride of 1 along either side is fast. No result depends on the threads.
// Scratch comes from the context's workspace: at most 16 MiB, and about an L2 for each thread.
#pragma once

#include <functional>

#include "matrix/strided.h"
#include "tilewright/context.h"
#include "tilewright/tensor.h"

namespace tilewright::matrix {

// Called on the calling thread, several times a millisecond, until it returns false: a chance to
// keep messages moving without cutting a product up. It must neither throw nor use the workspace.
using Interlude = std::function<bool()>;

// c [m, n] = alpha a [m, k] b [k, n] + beta c. As in BLAS, c is not read if beta is 0, nor are a
// and b if alpha is.
void gemm(double alpha, Strided<const double> a, Strided<const double> b, double beta,
          Strided<double> c, const Context& context = {}, const Interlude& interlude = {});
void gemm(float alpha, Strided<const float> a, Strided<const float> b, float beta, Strided<float> c,
          const Context& context = {}, const Interlude& interlude = {});

enum class Diagonal { unit, stored };

// b [m, n] = a^-1 b by substitution, reading only the upper or lower triangle of a [m, m]. To solve
// from the right, transpose both.
void solve_triangular(Triangle triangle, Diagonal diagonal, Strided<const double> a,
                      Strided<double> b, const Context& context = {});
void solve_triangular(Triangle triangle, Diagonal diagonal, Strided<const float> a,
                      Strided<float> b, const Context& context = {});

}  // namespace tilewright::matrix
