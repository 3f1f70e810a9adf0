#include "bbh/mesh/state.h"

#include "core/parallel.h"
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
  int64_t doubles = 0;
  for (const Slab& slab : slabs) {
    const Grid& grid = pieces_.emplace_back(Piece{slab, shape_of(slab.cells)}).grid;
    if (slab.rank == workers.ranks.rank()) doubles += grid.plane * grid.box.size(2);
  }
  double* next = memory_.reserve(doubles, *workers.backend);
  for (Piece& piece : pieces_) {
    if (piece.rank != workers.ranks.rank()) continue;
    piece.grid.data = next;
    next += piece.grid.plane * piece.grid.box.size(2);
  }
}

void State::clear(const Workers& workers) {
  for (const Piece& piece : pieces_) {
    const Grid& grid = piece.grid;
    if (piece.is_mine()) workers.backend->clear(grid.data, grid.plane * grid.box.size(2));
  }
}

void fill(const State& state, double h, const std::function<Fields<double>(const Point&)>& fields,
          const Workers& workers) {
  Parcel plane(*workers.backend);
  for (const Piece& piece : state) {
    for (int k = piece.cells.lo[2]; k < piece.cells.hi[2] && piece.is_mine(); ++k) {
      const Box cells = piece.cells.with(2, k, k + 1);
      plane.resize(kFields * cells.volume());
      const Grid grid = packed(plane.host().data(), cells);
      TaskQueue rows(cells.size(1));
      const auto fill_row = [&](int row) {
        const int j = cells.lo[1] + row;
        for (int i = cells.lo[0]; i < cells.hi[0]; ++i) {
          const Fields<double> values = fields(centre_of(i, j, k, h));
          for (int f = 0; f < kFields; ++f) *grid.at(i, j, k, f) = values[f];
        }
      };
      parallel(max_threads(workers.context), [&](Team) { rows.drain(fill_row); });
      plane.send();
      workers.backend->copy(std::array{Move{packed(plane.data(), cells), piece.grid, cells}});
    }
  }
}

void Copies::add(const Piece& from, const Piece& to, const Box& cells) {
  const Box common = cells & from.cells & to.grid.box;
  if (!common.empty() && (from.is_mine() || to.is_mine())) copies_.push_back({&from, &to, common});
}

void Copies::run(const Workers& workers) const {
  int64_t sent = 0, received = 0;
  for (const auto& [from, to, cells] : copies_) {
    if (from->rank != to->rank) (from->is_mine() ? sent : received) += kFields * cells.volume();
  }
  Parcel &outbox = workers.outbox, &inbox = workers.inbox;
  outbox.resize(sent);
  inbox.resize(received);

  std::vector<Move> before, after;
  std::vector<MPI_Request> requests;
  std::vector<int> receivers;
  sent = received = 0;
  for (const auto& [from, to, cells] : copies_) {
    const int64_t count = kFields * cells.volume();
    if (from->rank == to->rank) {
      after.push_back({from->grid, to->grid, cells});
    } else if (from->is_mine()) {
      before.push_back({from->grid, packed(outbox.data() + sent, cells), cells});
      receivers.push_back(to->rank);
      sent += count;
    } else {
      after.push_back({packed(inbox.data() + received, cells), to->grid, cells});
      MPI_Irecv(&inbox.host()[received], count, MPI_DOUBLE, from->rank, 0, workers.ranks,
                &requests.emplace_back());
      received += count;
    }
  }
  workers.backend->copy(before);
  const double* message = outbox.fetch().data();
  for (size_t n = 0; n < before.size(); ++n) {
    const int64_t count = kFields * before[n].cells.volume();
    MPI_Isend(message, count, MPI_DOUBLE, receivers[n], 0, workers.ranks, &requests.emplace_back());
    message += count;
  }
  MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
  inbox.send();
  workers.backend->copy(after);
}

void reflect(const State& state, const Workers& workers) {
  for (const Piece& piece : state) {
    if (piece.is_mine() && piece.grid.box.lo[2] < 0) workers.backend->reflect(piece.grid);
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
