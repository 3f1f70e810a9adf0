#include "linpack/lu.h"

#include <cmath>

#include "core/stopwatch.h"
#include "linpack/substitute.h"

namespace tilewright::linpack {
namespace {

// Adds its lifetime to a total.
class Charge {
 public:
  explicit Charge(double& total) : total_(total) {}
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { total_ += watch_.seconds(); }

 private:
  double& total_;
  Stopwatch watch_;
};

auto timed(double& total, const auto& work) {
  const Charge charge(total);
  return work();
}

}  // namespace

template <class T>
Lu<T>::Lu(const Grid& grid, const Variant& variant, const Compute& compute,
          const Storage<T>& storage, bool keeps_l, Phases& phases)
    : grid_(grid),
      variant_(variant),
      arithmetic_(compute),
      storage_(storage),
      swapper_(grid, variant.swapping, arithmetic_, storage.swaps),
      keeps_l_(keeps_l),
      phases_(phases) {}

template <class T>
bool Lu<T>::factor(const Progress& progress) {
  const int64_t blocks = grid_.blocks(), depth = storage_.slots - 1, n = grid_.n;
  for (int64_t newest = 0; newest < blocks + depth; ++newest) {
    if (newest < blocks) launch(newest);
    const int64_t oldest = newest - depth;
    if (oldest < 0) continue;
    apply(oldest, {grid_.block(newest).end, n + 1});
    if (keeps_l_) keep_l(oldest);
    if (progress) progress(1 - std::pow(1 - static_cast<double>(grid_.block(oldest).end) / n, 3));
  }
  timed(phases_.wait, [&] { in_flight_.clear(); });
  return grid_.all.reduced(int{singular_}, MPI_MAX) == 0;
}

// Starts a panel on its way, in the memory of the oldest one. Its owners first make it.
template <class T>
void Lu<T>::launch(int64_t block) {
  if (std::ssize(in_flight_) == storage_.slots) {
    const Charge charge(phases_.wait);
    while (in_flight_.front().broadcast.poll()) poll();
    in_flight_.pop_front();
  }
  const int64_t slot = block % storage_.slots;
  const Panel<T> panel(grid_, block, storage_.panels + slot * Panel<T>::capacity(grid_));
  if (grid_.cols.owns(panel.span.first)) {
    for (const InFlight& earlier : in_flight_) apply(earlier.panel.index, panel.span);

    const Charge charge(phases_.panel);
    const Strided<T> matrix = storage_.matrix;
    singular_ |=
        !factor_panel<T>(panel, matrix, grid_, variant_, arithmetic_, [&] { return poll(); });
    const Range cols = grid_.cols.local(panel.span);
    if (grid_.rows.owns(panel.span.first)) {
      arithmetic_.transpose(panel.top(), part(matrix, grid_.rows.local(panel.span), cols));
    }
    if (keeps_l_) arithmetic_.transpose(panel.bottom(), part(matrix, panel.below, cols));
  }
  in_flight_.emplace_back(panel, variant_.route, grid_);
}

// Applies a panel to some global columns. A rank with none of them must still pass the panel on.
template <class T>
void Lu<T>::apply(int64_t block, Range cols) {
  const Panel<T>& panel = await(block);
  const Strided<T> columns = part(storage_.matrix, {0, grid_.local_rows()}, grid_.cols.local(cols));
  if (columns.cols == 0) return;
  const Strided<T> u = timed(phases_.swap, [&] { return swapper_.apply(panel, columns); });
  timed(phases_.solve, [&] { arithmetic_.solve(panel.top(), u); });
  timed(phases_.update, [&] {
    arithmetic_.update(panel.bottom(), u, part(columns, panel.below, {0, columns.cols}),
                       [&] { return poll(); });
  });
}

// Swaps the columns to the left as well, which leaves P A = L U with a single permutation.
template <class T>
void Lu<T>::keep_l(int64_t block) {
  const Panel<T>& panel = await(block);
  pivots_.insert(pivots_.end(), panel.pivots(), panel.pivots() + panel.width());
  const Range cols = grid_.cols.local({0, panel.span.first});
  if (cols.size() == 0) return;
  const Charge charge(phases_.swap);
  swapper_.apply(panel, part(storage_.matrix, {0, grid_.local_rows()}, cols));
}

template <class T>
const Panel<T>& Lu<T>::await(int64_t block) {
  const Charge charge(phases_.wait);
  const InFlight& wanted = in_flight_[block - in_flight_.front().panel.index];
  while (!wanted.broadcast.has_arrived()) poll();
  return wanted.panel;
}

template <class T>
bool Lu<T>::poll() {
  bool busy = false;
  for (InFlight& each : in_flight_) busy |= each.broadcast.poll();
  return busy;
}

template <class T>
std::vector<T> Lu<T>::solution() const {
  const Charge charge(phases_.substitute);
  const Strided<T> matrix = storage_.matrix;
  const std::vector<T> y = grid_.assemble<T>(grid_.rows, grid_.cols.owns(grid_.n) ? matrix.rows : 0,
                                             [&](int64_t i) { return matrix(i, matrix.cols - 1); });
  return substitute<T>(Factor::upper, matrix, y, grid_, arithmetic_);
}

template <class T>
std::vector<T> Lu<T>::solve(std::vector<T> y) const {
  const Charge charge(phases_.substitute);
  for (int64_t i = 0; i < grid_.n; ++i) std::swap(y[i], y[pivots_[i]]);
  y = substitute<T>(Factor::unit_lower, storage_.matrix, y, grid_, arithmetic_);
  return substitute<T>(Factor::upper, storage_.matrix, y, grid_, arithmetic_);
}

template class Lu<double>;
template class Lu<float>;

}  // namespace tilewright::linpack
