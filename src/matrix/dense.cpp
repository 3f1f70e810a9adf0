// C = alpha A B + beta C, in the loop order of Goto and van de Geijn.
//
// C is first turned so that its rows are contiguous. For each slice of k, the threads pack a slab
// of A together. Each then packs a block of B into its own L2, and streams the slab past it.
#include "matrix/dense.h"

#include <atomic>

#include "core/dispatch.h"
#include "core/parallel.h"
#include "core/workspace.h"
#include "matrix/dense_plan.h"

namespace tilewright::matrix {
namespace {

template <class T>
class Product {
 public:
  Product(T alpha, Strided<const T> a, Strided<const T> b, T beta, Strided<T> c,
          const Context& context)
      : alpha_(alpha),
        beta_(beta),
        a_(a),
        b_(b),
        c_(c),
        context_(context),
        threads_(threads_for(context, 2.0 * c.rows * c.cols * a.cols)),
        kernels_(table_for_width<DenseKernels<T>>(isa_for(context))),
        plan_(c.rows, c.cols, a.cols, threads_, kernels_, this_cpu()),
        blocks_(ceil_div(c.cols, plan_.block_cols)) {}

  void run(const Interlude& interlude) const {
    const int64_t block_size = plan_.depth * plan_.block_cols;
    const Scratch scratch(context_, bytes_for<Shared>(plan_, blocks_), block_size * sizeof(T),
                          threads_);
    Arena arena = scratch.shared();
    const Shared shared(arena, plan_, blocks_);
    parallel(threads_, [&](Team team) {
      T* const panels = scratch.of_worker(team.worker).take<T>(block_size);
      const Interlude* wanted = team.worker == 0 && interlude ? &interlude : nullptr;
      for (int64_t row = 0; row < c_.rows; row += plan_.slab_rows) {
        for (int64_t k = 0; k < a_.cols; k += plan_.depth) {
          const Slab slab{row, std::min(plan_.slab_rows, c_.rows - row), k,
                          std::min(plan_.depth, a_.cols - k)};
          if (row + k > 0) team.barrier();
          prepare(team, slab, shared);
          team.barrier();
          // Each starts on blocks of its own, and then helps with whichever have rows left.
          const int64_t first = team.share(blocks_).first;
          for (int64_t i = first; i < first + blocks_; ++i) {
            sweep(slab, i < blocks_ ? i : i - blocks_, shared, panels, wanted);
          }
        }
      }
    });
  }

 private:
  static constexpr int64_t kClaimRows = DensePlan::kClaimRows;

  struct Slab {
    int64_t row, rows, k, depth;
  };

  struct Shared {
    Shared(Arena& arena, const DensePlan& plan, int64_t blocks)
        : slivers(arena.take<T>(plan.slab_rows * plan.depth)),
          claimed(arena.take<int64_t>(blocks)) {}
    T* slivers;
    int64_t* claimed;  // rows of the slab, for each block of B
  };

  void prepare(Team team, const Slab& slab, const Shared& shared) const {
    if (team.worker == 0) std::fill_n(shared.claimed, blocks_, 0);
    const auto [first, end] = team.share(ceil_div(slab.rows, kernels_.tile_rows));
    if (first == end) return;
    const int64_t row = first * kernels_.tile_rows;
    const int64_t rows = std::min<int64_t>(end * kernels_.tile_rows, slab.rows) - row;
    kernels_.pack_a(a_.block(slab.row + row, slab.k, rows, slab.depth),
                    shared.slivers + row * slab.depth);
  }

  // Multiplies one block of B by as much of the slab as this thread can claim.
  void sweep(const Slab& slab, int64_t block, const Shared& shared, T* panels,
             const Interlude*& interlude) const {
    const std::atomic_ref claimed(shared.claimed[block]);
    const auto claim = [&] { return claimed.fetch_add(kClaimRows, std::memory_order_relaxed); };
    int64_t row = claim();
    if (row >= slab.rows) return;

    const int64_t col = block * plan_.block_cols, cols = std::min(plan_.block_cols, c_.cols - col);
    const int64_t in_place =
        plan_.packs_b || b_.col_stride != 1 ? 0 : round_down(cols, kernels_.tile_cols);
    const Strided<const T> b = b_.block(slab.k, col, slab.depth, cols);
    if (in_place < cols) kernels_.pack_b(b.block(0, in_place, b.rows, cols - in_place), panels);
    for (; row < slab.rows; row = claim()) {
      const int64_t rows = std::min(kClaimRows, slab.rows - row);
      const auto part = [&](const T* operand, int64_t first, int64_t end) {
        return DenseBlock<T>{alpha_,
                             slab.k == 0 ? beta_ : 1,
                             static_cast<int>(slab.depth),
                             shared.slivers + row * slab.depth,
                             operand,
                             b.row_stride,
                             c_.block(slab.row + row, col + first, rows, end - first)};
      };
      if (in_place > 0) kernels_.multiply_unpacked(part(b.data, 0, in_place));
      if (in_place < cols) kernels_.multiply(part(panels, in_place, cols));
      if (interlude != nullptr && !(*interlude)()) interlude = nullptr;
    }
  }

  T alpha_, beta_;
  Strided<const T> a_, b_;
  Strided<T> c_;
  const Context& context_;
  int threads_;
  const DenseKernels<T>& kernels_;
  DensePlan plan_;
  int64_t blocks_;
};

template <class T>
void scale(T beta, Strided<T> c) {
  if (beta == 1) return;
  for (int64_t i = 0; i < c.rows; ++i) {
    for (int64_t j = 0; j < c.cols; ++j) c(i, j) = beta == 0 ? 0 : beta * c(i, j);
  }
}

template <class T>
void update(T alpha, Strided<const T> a, Strided<const T> b, T beta, Strided<T> c,
            const Context& context, const Interlude& interlude) {
  if (c.rows == 0 || c.cols == 0) return;
  if (c.row_stride == 1 && (c.col_stride != 1 || c.rows > c.cols)) {
    a = std::exchange(b, a.transposed()).transposed();
    c = c.transposed();
  }
  if (alpha == 0 || a.cols == 0) return scale(beta, c);
  Product<T>(alpha, a, b, beta, c, context).run(interlude);
}

}  // namespace

void gemm(double alpha, Strided<const double> a, Strided<const double> b, double beta,
          Strided<double> c, const Context& context, const Interlude& interlude) {
  update(alpha, a, b, beta, c, context, interlude);
}

void gemm(float alpha, Strided<const float> a, Strided<const float> b, float beta, Strided<float> c,
          const Context& context, const Interlude& interlude) {
  update(alpha, a, b, beta, c, context, interlude);
}

}  // namespace tilewright::matrix
