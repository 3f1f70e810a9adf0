#pragma once

#include "matrix/blocks.h"
#include "tilewright/context.h"
#include "tilewright/tensor.h"

namespace tilewright::matrix {

struct Factor {
  ConstTensor matrix;
  Form form = Form::plain;  // transposed: `matrix` is [k, m] for a, and [n, k] for b
};

// c [m, n] = a [m, k] b [k, n], summed in f32. a and b share one of f32, bf16 and f16, and c is
// any of them. Or all three are f64, as are the sums. The result does not depend on the number of
// threads.
void gemm(const Factor& a, const Factor& b, const Tensor& c, const Context& context = {});

}  // namespace tilewright::matrix
