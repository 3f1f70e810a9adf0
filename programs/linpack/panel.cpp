#include "linpack/panel.h"

#include <cmath>
#include <optional>

namespace tilewright::linpack {
namespace {

// One all-reduce finds the pivot and gives its row to every rank. Each offers its candidate as
// [magnitude, global row, the row's entries], all as doubles.
class Election {
 public:
  static constexpr int kMagnitude = 0, kRow = 1, kEntries = 2;

  explicit Election(int64_t width) : ballot(kEntries + width), type_(kEntries + width) {
    MPI_Op_create(keep_better, /*commute=*/1, &operation_);
  }
  Election(const Election&) = delete;
  Election& operator=(const Election&) = delete;
  ~Election() { MPI_Op_free(&operation_); }

  void hold(const Communicator& ranks) {
    MPI_Allreduce(MPI_IN_PLACE, ballot.data(), 1, type_, operation_, ranks);
  }

  std::vector<double> ballot;

 private:
  // Ties go to the first row, as in a serial search.
  static void keep_better(void* from, void* into, int* count, MPI_Datatype* type) {
    int bytes = 0;
    MPI_Type_size(*type, &bytes);
    const size_t length = bytes / sizeof(double);
    const auto* offer = static_cast<const double*>(from);
    auto* best = static_cast<double*>(into);
    for (int i = 0; i < *count; ++i, offer += length, best += length) {
      if (std::pair(offer[kMagnitude], -offer[kRow]) > std::pair(best[kMagnitude], -best[kRow])) {
        std::copy_n(offer, length, best);
      }
    }
  }

  Datatype<double> type_;
  MPI_Op operation_ = MPI_OP_NULL;
};

template <class T>
class Factorisation {
 public:
  Factorisation(const Panel<T>& panel, const Grid& grid, const Variant& variant,
                const Arithmetic<T>& arithmetic, const Poll& poll)
      : panel_(panel),
        a_(panel.values),
        grid_(grid),
        variant_(variant),
        arithmetic_(arithmetic),
        poll_(poll) {
    if (grid.column.size() > 1) election_.emplace(panel.width());
  }

  // Factors columns that all those to their left have already been applied to.
  void factor(Range cols) {
    if (cols.size() == 1) return eliminate(cols.first);
    const int64_t leaves = ceil_div(cols.size(), variant_.leaf_width);
    if (leaves == 1) return sweep(variant_.leaf_order, cols, 1);
    sweep(variant_.recursive_order, cols,
          ceil_div(leaves, variant_.divisions) * variant_.leaf_width);
  }

  bool singular = false;

 private:
  // The three orders do the same solves and products, and differ in how long they put them off.
  void sweep(Order order, Range cols, int64_t step) {
    for (int64_t first = cols.first; first < cols.end; first += step) {
      const Range done{cols.first, first}, now{first, std::min(first + step, cols.end)},
          later{now.end, cols.end};
      switch (order) {
        case Order::left:
          solve(done, now);
          subtract({now.first, a_.rows}, done, now);
          factor(now);
          break;
        case Order::crout:
          subtract({now.first, a_.rows}, done, now);
          factor(now);
          subtract(now, done, later);
          solve(now, later);
          break;
        case Order::right:
          factor(now);
          solve(now, later);
          subtract({now.end, a_.rows}, now, later);
          break;
      }
    }
  }

  void solve(Range rows, Range cols) const {
    arithmetic_.solve(part(a_, rows, rows), part(a_, rows, cols));
  }

  void subtract(Range rows, Range inner, Range cols) const {
    arithmetic_.subtract(part(a_, rows, inner), part(a_, inner, cols), part(a_, rows, cols));
  }

  void eliminate(int64_t col) {
    poll_();
    int64_t row = col + arithmetic_.stages.largest(&a_(col, col), a_.rows - col);
    int64_t pivot = global_row(row);
    if (election_) pivot = elect(row, col);
    panel_.pivots()[col] = static_cast<int32_t>(pivot);

    if (pivot < panel_.span.end || grid_.rows.owns(pivot)) {
      row = pivot < panel_.span.end ? pivot - panel_.span.first : row;
      for (int64_t j = 0; j < a_.cols; ++j) std::swap(a_(col, j), a_(row, j));
    }
    if (election_) {
      for (int64_t j = 0; j < a_.cols; ++j) {
        a_(col, j) = static_cast<T>(election_->ballot[Election::kEntries + j]);
      }
    }
    if (a_(col, col) == 0) {
      singular = true;
    } else {
      arithmetic_.stages.scale(1 / a_(col, col), &a_(col + 1, col), a_.rows - col - 1);
    }
  }

  int64_t global_row(int64_t row) const {
    if (row < panel_.width()) return panel_.span.first + row;
    return grid_.rows.global(panel_.below.first + row - panel_.width());
  }

  // Offers this rank's best row, and returns the winner's global index.
  int64_t elect(int64_t row, int64_t col) {
    std::vector<double>& ballot = election_->ballot;
    ballot[Election::kMagnitude] = std::fmax(std::abs(a_(row, col)), 0);  // NaN has no order
    ballot[Election::kRow] = static_cast<double>(global_row(row));
    for (int64_t j = 0; j < a_.cols; ++j) ballot[Election::kEntries + j] = a_(row, j);
    election_->hold(grid_.column);
    return static_cast<int64_t>(ballot[Election::kRow]);
  }

  const Panel<T>& panel_;
  Strided<T> a_;
  const Grid& grid_;
  const Variant& variant_;
  const Arithmetic<T>& arithmetic_;
  const Poll& poll_;
  std::optional<Election> election_;
};

}  // namespace

template <class T>
bool factor_panel(const Panel<T>& panel, Strided<const T> matrix, const Grid& grid,
                  const Variant& variant, const Arithmetic<T>& arithmetic, const Poll& poll) {
  const Range cols = grid.cols.local(panel.span);
  if (grid.rows.owns(panel.span.first)) {
    arithmetic.transpose(part(matrix, grid.rows.local(panel.span), cols), panel.top());
  }
  arithmetic.transpose(part(matrix, panel.below, cols), panel.bottom());
  const Datatype<T> top(panel.width(), panel.width(), panel.values.col_stride);
  MPI_Bcast(panel.values.data, 1, top, grid.rows.owner(panel.span.first), grid.column);

  Factorisation<T> factorisation(panel, grid, variant, arithmetic, poll);
  factorisation.factor({0, panel.width()});
  return !factorisation.singular;
}

template bool factor_panel(const Panel<double>&, Strided<const double>, const Grid&, const Variant&,
                           const Arithmetic<double>&, const Poll&);
template bool factor_panel(const Panel<float>&, Strided<const float>, const Grid&, const Variant&,
                           const Arithmetic<float>&, const Poll&);

}  // namespace tilewright::linpack
