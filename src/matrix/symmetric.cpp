// Both the Gram matrix and Cholesky's trailing update are one operation, c += sign x^T x, on a
// slice of rows that is packed once and shared.
#include "matrix/symmetric.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/cpu.h"
#include "core/parallel.h"
#include "matrix/kernel.h"

namespace tilewright::matrix {
namespace {

// A block of c comes from memory once per slice, which this depth hides. The block and its two
// operands take half of a 1 MiB L2, and 192 rows are whole tiles of 6 and of 32.
constexpr int kSymmetricSliceBytes = 1024, kBlock = 192;

// Cholesky's diagonal blocks. Their own n^3 / 3 scalar operations are a serial part.
constexpr int kPivotBlock = 128;

Source rows_of(BlockC c) { return {c.as_a().data, DType::f32, c.as_a().stride}; }

int block_size(int n, int64_t index) {
  return static_cast<int>(std::min<int64_t>(kBlock, n - index * kBlock));
}

int depth_of(const Kernel& kernel) { return kSymmetricSliceBytes / size_of(kernel.operand()); }

// One slice, as both operands of each block of columns.
struct Slice {
  Slice(Arena& arena, const Kernel& kernel, int blocks) {
    for (int i = 0; i < blocks; ++i) {
      a.push_back(kernel.take_a(arena, kBlock, depth_of(kernel)));
      b.push_back(kernel.take_b(arena, kBlock, depth_of(kernel)));
    }
  }
  std::vector<PanelA> a;
  std::vector<PanelB> b;
};

// `subtracts` needs an f32 operand.
void update(BlockC x, int rows, int n, DType operand, bool subtracts, BlockC c,
            const Context& context) {
  const Kernel kernel(operand, isa_for(context));
  const int blocks = ceil_div(n, kBlock), depth = depth_of(kernel);
  const int threads = threads_for(context, 1.0 * rows * n * n);
  const Scratch scratch(context, bytes_for<Slice>(kernel, blocks), sizeof(float) * depth * kBlock,
                        threads);
  Arena shared = scratch.shared();
  const Slice slice(shared, kernel, blocks);
  for (int first = 0; first < rows; first += depth) {
    const int k = std::min(depth, rows - first);
    TaskQueue columns(blocks), products(int64_t{blocks} * blocks);
    parallel(threads, [&](Team team) {
      const Destination staged{
          scratch.of_worker(team.worker).take<std::byte>(sizeof(float) * depth * kBlock), operand,
          kBlock * size_of(operand)};
      columns.drain([&](int64_t i) {
        const int width = block_size(n, i);
        const Source source{staged.data, staged.dtype, staged.stride};
        kernel.store_c(x.at(first, i * kBlock), Form::plain, k, width, staged);
        kernel.pack_b(source, Form::plain, width, k, slice.b[i]);
        if (subtracts) {
          for (float& value : std::span(reinterpret_cast<float*>(staged.data), k * kBlock))
            value = -value;
        }
        kernel.copy_a(source, Form::transposed, width, k, slice.a[i]);
      });
      team.barrier();
      const Kernel::Engaged engaged(kernel);
      products.drain([&](int64_t task) {
        const int64_t i = task / blocks, j = task % blocks;
        if (j < i) return;
        kernel.multiply_add({block_size(n, i), block_size(n, j), k}, slice.a[i], slice.b[j],
                            c.at(i * kBlock, j * kBlock));
      });
    });
  }
}

bool factor_block(BlockC a, int n) {
  for (int i = 0; i < n; ++i) {
    float* row = a.row(i);
    if (!(row[i] > 0) || !std::isfinite(row[i])) return false;
    const float inverse = 1 / std::sqrt(row[i]);
    for (int j = i; j < n; ++j) row[j] *= inverse;
    for (int below = i + 1; below < n; ++below) {
      const float factor = row[below];
      for (int j = below; j < n; ++j) a.row(below)[j] -= factor * row[j];
    }
  }
  return true;
}

// rest = u^-T rest, for the `cols` columns to the right of a diagonal block u.
void solve_panel(BlockC u, int cols, const Context& context) {
  const Kernel kernel(DType::f32, isa_for(context));
  struct Buffers {
    Buffers(Arena& arena, const Kernel& f32)
        : inverse(Kernel::take_c(arena, kPivotBlock, kPivotBlock)),
          transposed(f32.take_a(arena, kPivotBlock, kPivotBlock)) {}
    BlockC inverse;
    PanelA transposed;
  };
  Arena counter;
  kernel.take_b(counter, kBlock, kPivotBlock);
  const int threads = threads_for(context, 2.0 * kPivotBlock * kPivotBlock * cols);
  const Scratch scratch(context, bytes_for<Buffers>(kernel), counter.used(), threads);
  Arena shared = scratch.shared();
  const Buffers buffers(shared, kernel);
  invert_triangular(u, kPivotBlock, buffers.inverse);
  kernel.copy_a(rows_of(buffers.inverse), Form::transposed, kPivotBlock, kPivotBlock,
                buffers.transposed);
  TaskQueue columns(ceil_div(cols, kBlock));
  parallel(threads, [&](Team team) {
    Arena own = scratch.of_worker(team.worker);
    const PanelB packed = kernel.take_b(own, kBlock, kPivotBlock);
    columns.drain([&](int64_t j) {
      const BlockC part = u.at(0, kPivotBlock + j * kBlock);
      kernel.pack_b(rows_of(part), Form::plain, block_size(cols, j), kPivotBlock, packed);
      kernel.multiply({kPivotBlock, block_size(cols, j), kPivotBlock}, buffers.transposed, packed,
                      part);
    });
  });
}

}  // namespace

void add_gram(BlockC x, int rows, int n, DType operand, BlockC c, const Context& context) {
  update(x, rows, n, operand, false, c, context);
}

void mirror(BlockC c, int n, const Context& context) {
  constexpr int kTile = kCacheLine / 4;
  TaskQueue strips(ceil_div(n, kTile));
  parallel(threads_for(context, 16.0 * n * n), [&](Team /*team*/) {
    strips.drain([&](int64_t strip) {
      const int64_t first = strip * kTile, end = std::min<int64_t>(first + kTile, n);
      for (int64_t j = 0; j < end; ++j) {
        for (int64_t i = std::max(first, j + 1); i < end; ++i) c.row(i)[j] = c.row(j)[i];
      }
    });
  });
}

// Right-looking: factor a diagonal block, solve for its row of blocks, and update what is below.
bool cholesky(BlockC a, int n, const Context& context) {
  for (; n > kPivotBlock; n -= kPivotBlock, a = a.at(kPivotBlock, kPivotBlock)) {
    if (!factor_block(a, kPivotBlock)) return false;
    const int rest = n - kPivotBlock;
    solve_panel(a, rest, context);
    update(a.at(0, kPivotBlock), kPivotBlock, rest, DType::f32, true,
           a.at(kPivotBlock, kPivotBlock), context);
  }
  return factor_block(a, n);
}

// Row i of u inverse = I, from the last row up.
void invert_triangular(BlockC u, int n, BlockC inverse) {
  for (int i = n - 1; i >= 0; --i) {
    float* row = inverse.row(i);
    std::fill_n(row, n, 0.0F);
    row[i] = 1;
    for (int below = i + 1; below < n; ++below) {
      const float factor = u.row(i)[below];
      for (int j = below; j < n; ++j) row[j] -= factor * inverse.row(below)[j];
    }
    const float reciprocal = 1 / u.row(i)[i];
    for (int j = i; j < n; ++j) row[j] *= reciprocal;
  }
}

}  // namespace tilewright::matrix
