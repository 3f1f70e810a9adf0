#include "bbh/mesh/state.h"

#include <algorithm>
#include <cstring>

#include "matrix/kernel.h"

namespace tilewright::bbh {
namespace {

// So that the taps of a stencil fall into different sets of a cache.
int64_t staggered(int64_t doubles) { return matrix::skewed(8 * doubles) / 8; }

Grid shape_of(const Box& cells) {
  const Box box = cells.with(2, cells.lo[2] - kReach, cells.hi[2] + kReach);
  const int64_t field = round_up(box.size(0), kLineCells), row = staggered(kFields * field);
  return {nullptr, box, field, row, staggered(row * box.size(1))};
}

struct LocalCopy {
  Grid from, to;
  Box cells;
};

// A row belongs to the same thread in every copy, which keeps their order without barriers.
void run_in_order(const std::vector<LocalCopy>& copies, const Workers& workers) {
  if (copies.empty()) return;
  parallel(max_threads(workers.context), [&](Team team) {
    for (const auto& [from, to, cells] : copies) {
      for (int k = cells.lo[2]; k < cells.hi[2]; ++k) {
        for (int j = cells.lo[1]; j < cells.hi[1]; ++j) {
          if (static_cast<int>(static_cast<unsigned>(j + k) % team.size) != team.worker) continue;
          for (int f = 0; f < kFields; ++f) {
            std::copy_n(from.at(cells.lo[0], j, k, f), cells.size(0), to.at(cells.lo[0], j, k, f));
          }
        }
      }
    }
  });
}

}  // namespace

Grid packed(double* data, const Box& cells) {
  const int64_t field = cells.size(0), row = kFields * field;
  return {data, cells, field, row, row * cells.size(1)};
}

double slab_bytes(double nx, double ny, double nz) {
  return sizeof(double) * kFields * (nx + kLineCells - 1) * ny * (nz + 2 * kReach);
}

void State::reshape(const std::vector<Slab>& slabs, const Workers& workers) {
  pieces_.clear();
  size_t doubles = 0;
  for (const Slab& slab : slabs) {
    const Grid& grid = pieces_.emplace_back(Piece{slab, shape_of(slab.cells)}).grid;
    if (slab.rank == workers.ranks.rank()) doubles += grid.plane * grid.box.size(2);
  }
  const size_t bytes = doubles * sizeof(double);
  const bool fresh = bytes > memory_.capacity();
  auto* next = reinterpret_cast<double*>(memory_.reserve(bytes));
  for (Piece& piece : pieces_) {
    if (piece.rank != workers.ranks.rank()) continue;
    piece.grid.data = next;
    next += piece.grid.plane * piece.grid.box.size(2);
  }
  if (fresh) {
    std::memset(next, 0, memory_.capacity() - bytes);
    clear(workers);
  }
}

void State::clear(const Workers& workers) {
  for (const Piece& piece : pieces_) {
    if (!piece.is_mine()) continue;
    const Grid& grid = piece.grid;
    workers.for_each(grid.box.size(2),
                     [&](int64_t k) { std::fill_n(grid.data + k * grid.plane, grid.plane, 0.0); });
  }
}

void Copies::add(const Piece& from, const Piece& to, const Box& cells) {
  const Box common = cells & from.cells & to.grid.box;
  if (!common.empty() && (from.is_mine() || to.is_mine())) copies_.push_back({&from, &to, common});
}

void Copies::run(const Workers& workers) const {
  static Workspace message_memory;  // only the main thread talks to MPI
  int64_t doubles = 0;
  for (const auto& [from, to, cells] : copies_) {
    if (from->rank != to->rank) doubles += kFields * cells.volume();
  }
  auto* message = reinterpret_cast<double*>(message_memory.reserve(doubles * sizeof(double)));

  std::vector<LocalCopy> before, after;
  std::vector<MPI_Request> requests;
  std::vector<int> receivers;
  for (const auto& [from, to, cells] : copies_) {
    if (from->rank == to->rank) {
      after.push_back({from->grid, to->grid, cells});
      continue;
    }
    if (from->is_mine()) {
      before.push_back({from->grid, packed(message, cells), cells});
      receivers.push_back(to->rank);
    } else {
      after.push_back({packed(message, cells), to->grid, cells});
      MPI_Irecv(message, kFields * cells.volume(), MPI_DOUBLE, from->rank, 0, workers.ranks,
                &requests.emplace_back());
    }
    message += kFields * cells.volume();
  }
  run_in_order(before, workers);
  for (size_t n = 0; n < before.size(); ++n) {
    MPI_Isend(before[n].to.data, kFields * before[n].cells.volume(), MPI_DOUBLE, receivers[n], 0,
              workers.ranks, &requests.emplace_back());
  }
  MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
  run_in_order(after, workers);
}

void reflect(const State& state, const Workers& workers) {
  for (const Piece& piece : state) {
    const Grid& grid = piece.grid;
    if (!piece.is_mine() || grid.box.lo[2] >= 0) continue;
    const int i = grid.box.lo[0], rows = grid.box.size(1);
    workers.for_each(-grid.box.lo[2] * rows, [&](int task) {
      const int j = grid.box.lo[1] + task % rows, k = task / rows;
      for (int f = 0; f < kFields; ++f) {
        const double* row = grid.at(i, j, k, f);
        std::transform(row, row + grid.field, grid.at(i, j, -1 - k, f),
                       [sign = kParity[f]](double x) { return sign * x; });
      }
    });
  }
}

void fill_ghosts(const State& state, const Workers& workers) {
  Copies copies;
  for (const Piece& to : state) {
    for (const Piece& from : state) {
      if (&from != &to && from.patch == to.patch) copies.add(from, to, to.grid.box);
    }
  }
  copies.run(workers);
  reflect(state, workers);
}

}  // namespace tilewright::bbh
