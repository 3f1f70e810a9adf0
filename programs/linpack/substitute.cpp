// Block by block, a process row adds up its partial sums, the diagonal block's owner solves, and
// its process column gets that piece of x. Those steps are serial, so they touch only a group of
// blocks near the diagonal. After each group, all ranks at once apply it to the remaining rows.
#include "linpack/substitute.h"

namespace tilewright::linpack {
namespace {

// x = F^-1 x for a square block, with each row's product as one dot.
template <class T>
void solve_block(Factor factor, Strided<const T> a, T* x, const Stages<T>& stages) {
  const bool upper = factor == Factor::upper;
  for (int64_t step = 0; step < a.rows; ++step) {
    const int64_t i = upper ? a.rows - 1 - step : step, first = upper ? i + 1 : 0;
    T sum = 0;
    stages.add_product(a.block(i, first, 1, step), x + first, &sum);
    x[i] = upper ? (x[i] - sum) / a(i, i) : x[i] - sum;
  }
}

}  // namespace

template <class T>
std::vector<T> substitute(Factor factor, Strided<const T> matrix, const std::vector<T>& y,
                          const Grid& grid, const Arithmetic<T>& arithmetic) {
  const int64_t blocks = grid.blocks();
  // The global indices of the blocks that are solved from the `first` step to before the `end`.
  const auto span = [&](int64_t first, int64_t end) {
    if (factor == Factor::unit_lower) return Range{grid.block(first).first, grid.block(end).first};
    return Range{grid.block(blocks - end).first, grid.block(blocks - first).first};
  };
  std::vector<T> x(grid.cols.before(grid.n)), sums(matrix.rows);
  const auto add = [&](Range rows, Range cols) {
    rows = grid.rows.local(rows);
    cols = grid.cols.local(cols);
    arithmetic.add_product(part(matrix, rows, cols), x.data() + cols.first,
                           sums.data() + rows.first);
  };

  const MPI_Datatype type = program::mpi_type<T>();
  const int64_t group = std::max(grid.rows.parts, grid.cols.parts);  // so that all ranks get work
  for (int64_t first = 0; first < blocks; first += group) {
    const int64_t end = std::min(first + group, blocks);
    for (int64_t step = first; step < end; ++step) {
      const Range block = span(step, step + 1);
      const Range rows = grid.rows.local(block), cols = grid.cols.local(block);
      const int count = static_cast<int>(block.size());
      T* const piece = x.data() + cols.first;
      if (rows.size() > 0) {
        add(block, span(first, step));
        MPI_Reduce(&sums[rows.first], piece, count, type, MPI_SUM, grid.cols.owner(block.first),
                   grid.row);
      }
      if (cols.size() == 0) continue;
      if (rows.size() > 0) {
        for (int i = 0; i < count; ++i) piece[i] = y[block.first + i] - piece[i];
        solve_block(factor, part(matrix, rows, cols), piece, arithmetic.stages);
      }
      MPI_Bcast(piece, count, type, grid.rows.owner(block.first), grid.column);
    }
    add(span(end, blocks), span(first, end));
  }
  return grid.assemble<T>(grid.cols, grid.rows.own == 0 ? std::ssize(x) : 0,
                          [&](int64_t j) { return x[j]; });
}

template std::vector<double> substitute(Factor, Strided<const double>, const std::vector<double>&,
                                        const Grid&, const Arithmetic<double>&);
template std::vector<float> substitute(Factor, Strided<const float>, const std::vector<float>&,
                                       const Grid&, const Arithmetic<float>&);

}  // namespace tilewright::linpack
