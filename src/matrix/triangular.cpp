// B = A^-1 B for a triangular A, by substitution. No block is inverted, so that it is backward
// stable whatever A's condition.
//
// A triangle that fits L2 is packed once. A thread packs one panel of B's columns, solves it with
// the products' register tiles, and unpacks it. Larger triangles are halved around a product.
#include <algorithm>

#include "core/cpu.h"
#include "core/dispatch.h"
#include "core/parallel.h"
#include "core/workspace.h"
#include "matrix/dense.h"
#include "matrix/dense_tables.h"

namespace tilewright::matrix {
namespace {

// The layout that DenseKernels::solve reads. Padding is that of an identity matrix.
template <class T>
void pack_lower(const DenseKernels<T>& kernels, Diagonal diagonal, Strided<const T> a, T* to) {
  const int height = kernels.tile_rows;
  for (int64_t row = 0; row < a.rows; row += height) {
    const int64_t rows = std::min<int64_t>(height, a.rows - row);
    kernels.pack_a(a.block(row, 0, rows, row), to);
    to += row * height;
    for (int j = 0; j < height; ++j) {
      for (int i = 0; i < height; ++i) {
        const bool stored = i < rows && (i > j || (i == j && diagonal == Diagonal::stored));
        *to++ = stored ? a(row + i, row + j) : T(i == j);
      }
    }
  }
}

template <class T>
void solve_in_cache(Diagonal diagonal, Strided<const T> a, Strided<T> b, const Context& context) {
  const auto& kernels = table_for_width<DenseKernels<T>>(isa_for(context));
  const int64_t m = b.rows, padded = round_up(m, kernels.tile_rows), width = kernels.tile_cols;
  const int64_t triangle_size = padded * (padded + kernels.tile_rows) / 2;
  const int threads = threads_for(context, 1.0 * m * m * b.cols);
  const Scratch scratch(context, triangle_size * sizeof(T), padded * width * sizeof(T), threads);
  T* const slivers = scratch.shared().take<T>(triangle_size);
  pack_lower(kernels, diagonal, a, slivers);

  // Neighbouring panels may share cache lines, so a task is several.
  const int64_t task_cols = 4 * width;
  TaskQueue tasks(ceil_div(b.cols, task_cols));
  parallel(threads, [&](Team team) {
    T* const panel = scratch.of_worker(team.worker).take<T>(padded * width);
    tasks.drain([&](int64_t task) {
      const int64_t end = std::min((task + 1) * task_cols, b.cols);
      for (int64_t col = task * task_cols; col < end; col += width) {
        const Strided<T> part = b.block(0, col, m, std::min(width, end - col));
        kernels.pack_b(part, panel);
        std::fill(panel + m * width, panel + padded * width, 0);
        kernels.solve(slivers, static_cast<int>(m), diagonal == Diagonal::unit, panel);
        kernels.unpack_b(part, panel);
      }
    });
  });
}

template <class T>
Strided<T> upside_down(Strided<T> x) {
  return {&x(x.rows - 1, 0), x.rows, x.cols, -x.row_stride, x.col_stride};
}

template <class T>
void solve(Triangle triangle, Diagonal diagonal, Strided<const T> a, Strided<T> b,
           const Context& context) {
  const int64_t m = b.rows;
  if (m == 0 || b.cols == 0) return;
  // The triangle, which is half of this, may take five eighths of L2. The panel needs some too.
  if (m * m * int64_t{sizeof(T)} <= this_cpu().l2_bytes * 5 / 4) {
    if (triangle == Triangle::lower) return solve_in_cache(diagonal, a, b, context);
    // With its rows and columns in reverse order, an upper triangle is a lower one.
    return solve_in_cache(diagonal, upside_down(upside_down(a).transposed()).transposed(),
                          upside_down(b), context);
  }
  const int64_t half = round_up(m / 2, 16);  // whole vectors and tiles at every level
  Range first{0, half}, second{half, m};
  if (triangle == Triangle::upper) std::swap(first, second);
  const auto of_a = [&](Range i, Range j) { return a.block(i.first, j.first, i.size(), j.size()); };
  const auto of_b = [&](Range i) { return b.block(i.first, 0, i.size(), b.cols); };
  solve(triangle, diagonal, of_a(first, first), of_b(first), context);
  gemm(T{-1}, of_a(second, first), of_b(first), T{1}, of_b(second), context);
  solve(triangle, diagonal, of_a(second, second), of_b(second), context);
}

}  // namespace

void solve_triangular(Triangle triangle, Diagonal diagonal, Strided<const double> a,
                      Strided<double> b, const Context& context) {
  solve(triangle, diagonal, a, b, context);
}

void solve_triangular(Triangle triangle, Diagonal diagonal, Strided<const float> a,
                      Strided<float> b, const Context& context) {
  solve(triangle, diagonal, a, b, context);
}

}  // namespace tilewright::matrix
