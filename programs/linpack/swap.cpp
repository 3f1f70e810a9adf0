#include "linpack/swap.h"

#include <map>
#include <numeric>

namespace tilewright::linpack {
namespace {

// In global rows.
struct Move {
  int64_t from, to;
};

// Where the rows lie in the staging matrix. Rank r receives the rows [down[r], down[r + 1]), and
// supplies [up[r], up[r + 1]).
struct Staging {
  Staging(Range top, const int32_t* pivots, Axis rows) {
    std::map<int64_t, int64_t> origins;  // of what each place will hold
    const auto origin = [&](int64_t row) -> int64_t& {
      return origins.try_emplace(row, row).first->second;
    };
    for (int64_t i = 0; i < top.size(); ++i) std::swap(origin(top.first + i), origin(pivots[i]));
    for (const auto& [to, from] : origins) moves.push_back({from, to});

    const int first = rows.owner(top.first), ranks = rows.parts;
    const auto group = [&](Move move) {
      const bool goes_up = move.to < top.end;
      return (goes_up ? ranks : 0) +
             (rows.owner(goes_up ? move.from : move.to) - first + ranks) % ranks;
    };
    std::ranges::stable_sort(moves, {}, group);
    std::vector<int64_t> starts(2 * ranks + 1);
    for (const Move move : moves) ++starts[group(move) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    down.assign(starts.begin(), starts.begin() + ranks + 1);
    up.assign(starts.begin() + ranks, starts.end());
  }

  std::vector<Move> moves;
  std::vector<int64_t> down, up;
};

// Passes rows of the staging matrix among the ranks of a process column.
template <class T>
class Exchange {
 public:
  Exchange(Strided<T> rows, int first_rank, const Communicator& column)
      : rows_(rows),
        row_(rows.row_stride),
        column_(column),
        first_(first_rank),
        ranks_(column.size()),
        me_((column.rank() - first_rank + ranks_) % ranks_) {}

  // Each step doubles what a rank has, so all have everything after log2 P steps. This is Bruck's
  // form, which serves any P.
  void binary_exchange(std::vector<int64_t> starts) {
    starts[0] = 0;  // rank 0 also has the rows that go down
    for (int have = 1; have < ranks_; have *= 2) {
      const int count = std::min(have, ranks_ - have);
      for (const Range rows : pieces(starts, me_, count)) send(rows, me_ - have);
      for (const Range rows : pieces(starts, me_ + have, count)) receive(rows, me_ + have);
      finish();
    }
  }

  // No row reaches a rank twice, nor one that does not need it.
  void spread_roll(const std::vector<int64_t>& down, std::vector<int64_t> up, bool equilibrates) {
    for (int rank = 1; rank < ranks_; ++rank) {
      if (me_ == 0) send({down[rank], down[rank + 1]}, rank);
      if (me_ == rank) receive({down[rank], down[rank + 1]}, 0);
    }
    if (equilibrates) up = equilibrate(up);
    for (int step = 0; step + 1 < ranks_; ++step) {
      send(pieces(up, me_ + step, 1)[0], me_ - 1);
      receive(pieces(up, me_ + step + 1, 1)[0], me_ + 1);
      finish();
    }
  }

 private:
  // Evens the pieces out, since each step of the roll takes as long as its largest.
  std::vector<int64_t> equilibrate(const std::vector<int64_t>& up) {
    std::vector<int64_t> even(up.size());
    for (int rank = 0; rank <= ranks_; ++rank)
      even[rank] = up[0] + (up[ranks_] - up[0]) * rank / ranks_;
    const auto passed = [&](int from, int to) {
      return Range{std::max(up[from], even[to]), std::min(up[from + 1], even[to + 1])};
    };
    for (int rank = 0; rank < ranks_; ++rank) {
      if (rank == me_) continue;
      send(passed(me_, rank), rank);
      receive(passed(rank, me_), rank);
    }
    finish();
    return even;
  }

  // The rows of `count` ranks from `first` on: up to the last rank, and then from rank 0.
  std::array<Range, 2> pieces(const std::vector<int64_t>& starts, int first, int count) const {
    first %= ranks_;
    const int end = first + count;
    return {{{starts[first], starts[std::min(end, ranks_)]},
             {starts[0], starts[std::max(end - ranks_, 0)]}}};
  }

  int rank_of(int position) const { return (first_ + position + ranks_) % ranks_; }

  void send(Range rows, int position) {
    if (rows.size() <= 0) return;
    MPI_Isend(&rows_(rows.first, 0), static_cast<int>(rows.size()), row_, rank_of(position), 0,
              column_, &requests_.emplace_back());
  }

  void receive(Range rows, int position) {
    if (rows.size() <= 0) return;
    MPI_Irecv(&rows_(rows.first, 0), static_cast<int>(rows.size()), row_, rank_of(position), 0,
              column_, &requests_.emplace_back());
  }

  void finish() {
    MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
    requests_.clear();
  }

  Strided<T> rows_;
  Datatype<T> row_;
  const Communicator& column_;
  int first_, ranks_, me_;
  std::vector<MPI_Request> requests_;
};

}  // namespace

template <class T>
Strided<T> RowSwapper<T>::apply_alone(const Panel<T>& panel, Strided<T> columns) const {
  arithmetic_.share(
      columns.cols, 2 * kFlopsPerMove * panel.width() * columns.cols, [&](Range cols) {
        for (int64_t i = 0; i < panel.width(); ++i) {
          arithmetic_.stages.swap(&columns(panel.span.first + i, cols.first),
                                  &columns(panel.pivots()[i], cols.first), cols.size());
        }
      });
  return part(columns, panel.span, {0, columns.cols});
}

template <class T>
Strided<T> RowSwapper<T>::apply(const Panel<T>& panel, Strided<T> columns) const {
  const Axis rows = grid_.rows;
  if (rows.parts == 1) return apply_alone(panel, columns);

  const Range top = panel.span;
  const Staging staging(top, panel.pivots(), rows);
  const int64_t width = columns.cols, count = std::ssize(staging.moves);
  const Strided<T> staged{memory_, count, width, padded_stride<T>(width), 1};
  const Strided<T> u = rows.owns(top.first) ? part(columns, rows.local(top), {0, width})
                                            : staged.block(count, 0, top.size(), width);
  // `place` gives a move's row on this rank, or null if it has none.
  const auto copy = [&](bool stages, const auto& place) {
    arithmetic_.share(width, kFlopsPerMove * count * width, [&](Range cols) {
      for (int64_t i = 0; i < count; ++i) {
        T* const row = place(staging.moves[i]);
        if (row == nullptr) continue;
        T *const outside = row + cols.first, *const inside = &staged(i, cols.first);
        std::copy_n(stages ? outside : inside, cols.size(), stages ? inside : outside);
      }
    });
  };
  const auto own = [&](int64_t row) {
    return rows.owns(row) ? &columns(rows.before(row), 0) : nullptr;
  };

  copy(true, [&](Move move) { return own(move.from); });
  Exchange<T> exchange(staged, rows.owner(top.first), grid_.column);
  if (swapping_.method == Swap::binary_exchange ||
      (swapping_.method == Swap::mix && width <= swapping_.threshold)) {
    exchange.binary_exchange(staging.up);
  } else {
    exchange.spread_roll(staging.down, staging.up, swapping_.equilibrates);
  }
  copy(false,
       [&](Move move) { return move.to < top.end ? &u(move.to - top.first, 0) : own(move.to); });
  return u;
}

template class RowSwapper<double>;
template class RowSwapper<float>;

}  // namespace tilewright::linpack
