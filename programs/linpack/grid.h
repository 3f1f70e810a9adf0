// The ranks of a run, arranged as P x Q.
#pragma once

#include <vector>

#include "common/communicator.h"
#include "linpack/layout.h"
#include "linpack/run.h"

namespace tilewright::linpack {

using program::Communicator;

// What `rank` holds of a run's matrix. A block wider than the matrix is cut to it.
inline Layout layout_of(const Run& run, int rank) {
  const GridShape grid = run.grid;
  const int64_t block = std::min<int64_t>(run.block, run.n + 1);
  return {run.n,
          {block, grid.rows, grid.column_major ? rank % grid.rows : rank / grid.cols},
          {block, grid.cols, grid.column_major ? rank / grid.rows : rank % grid.cols}};
}

struct Grid : Layout {
  // `ranks` are exactly the run's P Q.
  Grid(const Run& run, const Communicator& ranks)
      : Layout(layout_of(run, ranks.rank())),
        all(ranks),
        row(ranks.split(rows.own, cols.own)),
        column(ranks.split(cols.own, rows.own)) {}

  // A vector of length n on every rank: the sum of all ranks' `count` values along `axis`.
  template <class T>
  std::vector<T> assemble(Axis axis, int64_t count, const auto& value_at) const {
    std::vector<T> whole(n);
    for (int64_t i = 0; i < count; ++i) whole[axis.global(i)] = value_at(i);
    all.reduce(std::span(whole), MPI_SUM);
    return whole;
  }

  Communicator all;
  Communicator row;     // this rank's process row, numbered by column
  Communicator column;  // its process column, numbered by row
};

// An MPI datatype of `count` runs of T. Whole rows or columns are sent as one element each, which
// keeps MPI's 32-bit counts small. It may be destroyed while messages that use it are under way.
template <class T>
class Datatype {
 public:
  explicit Datatype(int64_t length, int64_t count = 1, int64_t stride = 0) {
    MPI_Type_vector(static_cast<int>(count), static_cast<int>(length), static_cast<int>(stride),
                    program::mpi_type<T>(), &handle_);
    MPI_Type_commit(&handle_);
  }
  Datatype(const Datatype&) = delete;
  Datatype& operator=(const Datatype&) = delete;
  ~Datatype() { MPI_Type_free(&handle_); }

  operator MPI_Datatype() const { return handle_; }

 private:
  MPI_Datatype handle_ = MPI_DATATYPE_NULL;
};

}  // namespace tilewright::linpack
