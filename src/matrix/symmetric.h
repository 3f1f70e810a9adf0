// Symmetric and triangular f32 matrices, of which only the upper triangle means anything.
// They are row-major, with the padding of Kernel::take_c. No result depends on the threads.
#pragma once

#include "matrix/blocks.h"
#include "tilewright/context.h"

namespace tilewright::matrix {

// c [n, n] += x^T x, for x [rows, n]. With `operand` bf16, x is rounded to that first.
void add_gram(BlockC x, int rows, int n, DType operand, BlockC c, const Context& context = {});

// Makes the lower triangle the mirror of the upper.
void mirror(BlockC c, int n, const Context& context = {});

// Replaces a with the U for which a = U^T U. False, with a spoilt, unless it is positive definite.
bool cholesky(BlockC a, int n, const Context& context = {});

// inverse = u^-1, with zeros below the diagonal. It is for blocks that fit the cache.
void invert_triangular(BlockC u, int n, BlockC inverse);

}  // namespace tilewright::matrix
