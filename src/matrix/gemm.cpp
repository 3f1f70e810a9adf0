// A whole matrix product from block products.
//
// The threads pack A and B once, in slices of k. A task then owns a block of C, which stays in L2
// as f32 while the slices pass, and is converted on its way out.
#include "matrix/gemm.h"

#include <algorithm>
#include <vector>

#include "core/check.h"
#include "core/cpu.h"
#include "core/parallel.h"
#include "matrix/dense.h"
#include "matrix/kernel.h"
#include "matrix/strided_tensors.h"

namespace tilewright::matrix {
namespace {

// A block of C (200 KiB) and one slice each of its rows and columns (450 KiB) share a 1 MiB L2.
// The rows are a multiple of both tile heights, 6 and 32.
constexpr int kBlockRows = 192;
constexpr int kBlockCols = 256;
constexpr int kSliceBytes = 1024;

// The packed operands, as [block][slice].
struct Packed {
  Packed(Arena& arena, const Kernel& kernel, int64_t row_blocks, int64_t col_blocks, int64_t slices,
         int depth) {
    for (int64_t i = 0; i < row_blocks * slices; ++i) {
      a.push_back(kernel.take_a(arena, kBlockRows, depth));
    }
    for (int64_t i = 0; i < col_blocks * slices; ++i) {
      b.push_back(kernel.take_b(arena, kBlockCols, depth));
    }
  }
  std::vector<PanelA> a;
  std::vector<PanelB> b;
};

// The size of piece `index` when `total` is cut into pieces of `size`.
int piece(int64_t total, int size, int64_t index) {
  return static_cast<int>(std::min<int64_t>(size, total - index * size));
}

// A factor, indexed as the product sees it.
struct Operand {
  Array stored;
  Form form;

  int64_t size(int axis) const { return stored.shape[form == Form::plain ? axis : 1 - axis]; }
  Source from(int64_t row, int64_t col) const {
    return {form == Form::plain ? stored.at(row, col) : stored.at(col, row), stored.dtype,
            stored.byte_stride(0)};
  }
  Strided<const double> doubles() const {
    const auto matrix = strided<const double>(stored);
    return form == Form::plain ? matrix : matrix.transposed();
  }
};

}  // namespace

void gemm(const Factor& a_view, const Factor& b_view, const Tensor& c_view,
          const Context& context) {
  const Checker check("gemm");
  const Checker::Shape any = {{"rows"}, {"columns"}};
  const Checker::Types types = {DType::f64, DType::f32, DType::bf16, DType::f16};
  const Operand a{check.input("a", a_view.matrix, types, any), a_view.form};
  const Operand b{check.input("b", b_view.matrix, {a.stored.dtype}, any), b_view.form};
  const int64_t m = a.size(0), n = b.size(1), k = a.size(1);
  check.that(b.size(0) == k, "b must have k = ", k, " as a does, got ", b.size(0));
  if (a.stored.dtype == DType::f64) {
    const MutableArray c = check.output("c", c_view, {DType::f64}, {{"m", m}, {"n", n}});
    return gemm(1.0, a.doubles(), b.doubles(), 0.0, strided<double>(c), context);
  }
  const MutableArray c = check.output("c", c_view, kFloats, {{"m", m}, {"n", n}});

  const Kernel kernel(a.stored.dtype, isa_for(context));
  const int depth = kSliceBytes / size_of(kernel.operand());
  const int64_t row_blocks = ceil_div(m, kBlockRows), col_blocks = ceil_div(n, kBlockCols);
  const int64_t slices = ceil_div(k, depth);
  const int threads =
      threads_for(context, 2.0 * static_cast<double>(m * n) * static_cast<double>(k));

  Arena sums_size;
  Kernel::take_c(sums_size, kBlockRows, kBlockCols);
  const Scratch scratch(context, bytes_for<Packed>(kernel, row_blocks, col_blocks, slices, depth),
                        sums_size.used(), threads);
  Arena shared = scratch.shared();
  const Packed packed(shared, kernel, row_blocks, col_blocks, slices, depth);

  TaskQueue a_slices(row_blocks * slices), b_slices(col_blocks * slices);
  TaskQueue blocks(row_blocks * col_blocks);
  parallel(threads, [&](Team team) {
    a_slices.drain([&](int64_t task) {
      const int64_t i = task / slices, s = task % slices;
      kernel.copy_a(a.from(i * kBlockRows, s * depth), a.form, piece(m, kBlockRows, i),
                    piece(k, depth, s), packed.a[task]);
    });
    b_slices.drain([&](int64_t task) {
      const int64_t j = task / slices, s = task % slices;
      kernel.pack_b(b.from(s * depth, j * kBlockCols), b.form, piece(n, kBlockCols, j),
                    piece(k, depth, s), packed.b[task]);
    });
    team.barrier();

    const Kernel::Engaged engaged(kernel);
    Arena own = scratch.of_worker(team.worker);
    const BlockC sums = Kernel::take_c(own, kBlockRows, kBlockCols);
    if (slices == 0) Kernel::clear(sums, kBlockRows, kBlockCols);
    blocks.drain([&](int64_t task) {
      const int64_t i = task / col_blocks, j = task % col_blocks;
      const int rows = piece(m, kBlockRows, i), cols = piece(n, kBlockCols, j);
      for (int64_t s = 0; s < slices; ++s) {
        kernel.multiply({rows, cols, piece(k, depth, s)}, packed.a[i * slices + s],
                        packed.b[j * slices + s], sums, s > 0);
      }
      kernel.store_c(sums, Form::plain, rows, cols,
                     {c.at(i * kBlockRows, j * kBlockCols), c.dtype, c.byte_stride(0)});
    });
  });
}

}  // namespace tilewright::matrix
