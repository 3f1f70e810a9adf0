#include "linpack/arithmetic.h"

#include "matrix/dense.h"
#include "matrix/strided_tensors.h"
#include "tilewright/emulated_gemm.h"

namespace tilewright::linpack {
namespace {

// Below this, along k or along b's columns, packing costs more than it saves.
constexpr int64_t kThin = 16;

// Other products than ours cannot poll, and are cut into slices of this many columns meanwhile.
// Each slice packs l again, which costs a few percent; emulation's conversion costs far more.
constexpr int64_t kBlasSliceCols = 768, kEmulatedSliceCols = 4096;

}  // namespace

template <class T>
void Arithmetic<T>::subtract(Strided<const T> a, Strided<const T> b, Strided<T> c) const {
  if (c.rows == 0 || b.rows == 0 || b.cols == 0) return;
  if (compute_.gemm == Gemm::blas) return compute_.blas->subtract(a, b, c);
  if (std::min(b.rows, b.cols) > kThin) return matrix::gemm(T{-1}, a, b, T{1}, c, compute_.context);
  share(c.rows, 2.0 * c.rows * b.rows * b.cols, [&](Range rows) {
    stages.subtract(part(a, rows, {0, a.cols}), b, part(c, rows, {0, c.cols}));
  });
}

template <class T>
void Arithmetic<T>::update(Strided<const T> l, Strided<const T> u, Strided<T> c,
                           const Poll& poll) const {
  if (c.rows == 0) return;
  if (compute_.gemm == Gemm::native)
    return matrix::gemm(T{-1}, l, u, T{1}, c, compute_.context, poll);
  const int64_t slice = compute_.gemm == Gemm::emulated ? kEmulatedSliceCols : kBlasSliceCols;
  for (Range cols{0, 0}; cols.end < c.cols;) {
    cols = {cols.end, poll() ? std::min(cols.end + slice, c.cols) : c.cols};
    const Strided<const T> b = part(u, {0, u.rows}, cols);
    const Strided<T> sums = part(c, {0, c.rows}, cols);
    if (compute_.gemm == Gemm::blas) {
      compute_.blas->subtract(l, b, sums);
    } else {
      emulated_gemm({tensor_of(l), tensor_of(b)}, {tensor_of(sums)}, {.alpha = -1, .beta = 1},
                    compute_.context);
    }
  }
}

template <class T>
void Arithmetic<T>::solve(Strided<const T> l, Strided<T> b) const {
  if (b.rows <= 1 || b.cols == 0) return;
  if (compute_.gemm == Gemm::blas) return compute_.blas->solve(l, b);
  matrix::solve_triangular(Triangle::lower, matrix::Diagonal::unit, l, b, compute_.context);
}

template <class T>
void Arithmetic<T>::add_product(Strided<const T> a, const T* x, T* y) const {
  if (a.cols == 0) return;
  share(a.rows, kFlopsPerMove * a.rows * a.cols,
        [&](Range rows) { stages.add_product(part(a, rows, {0, a.cols}), x, y + rows.first); });
}

template <class T>
void Arithmetic<T>::transpose(Strided<const T> from, Strided<T> to) const {
  share(from.rows, kFlopsPerMove * from.rows * from.cols, [&](Range rows) {
    const Strided<const T> source = part(from, rows, {0, from.cols});
    const Strided<T> target = part(to, rows, {0, to.cols});
    if (from.col_stride == 1) return stages.transpose(source, target);
    stages.transpose(source.transposed(), target.transposed());
  });
}

template class Arithmetic<double>;
template class Arithmetic<float>;

}  // namespace tilewright::linpack
