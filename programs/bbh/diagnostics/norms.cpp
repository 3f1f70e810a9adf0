#include "bbh/diagnostics/norms.h"

#include <cmath>

#include "bbh/mesh/transfers.h"

namespace tilewright::bbh {

std::array<double, kConstraints> constraint_norms(const Level& level, State& scratch,
                                                  const Workers& workers) {
  const State& state = level.number == 0 ? level.old : level.cur;
  const Box& first = level.patches[0].cells;
  fill_ghosts(state, workers);
  scratch.reshape(level.slabs, workers);
  // Of a second patch, only what the exchange brings into the first one matters.
  std::vector<ConstraintJob> jobs;
  for (size_t n = 0; n < state.size(); ++n) {
    if (!state[n].is_mine()) continue;
    jobs.push_back({state[n].grid, level.patches[state[n].patch].cells, level.h, scratch[n].grid,
                    state[n].cells & first});
  }
  workers.backend->constraints(jobs);
  exchange(level.patches, scratch, workers);

  // A plane has one owner, so the result does not depend on how many there are.
  Parcel sums(*workers.backend, first.size(2) * kConstraints);
  for (const Piece& piece : scratch) {
    if (piece.patch != 0 || !piece.is_mine()) continue;
    workers.backend->sum_squares({piece.grid, piece.cells},
                                 sums.data() + piece.cells.lo[2] * kConstraints);
  }
  const std::span<double> planes = sums.fetch();
  workers.ranks.reduce(planes, MPI_SUM);
  std::array<double, kConstraints> norms{};
  for (size_t n = 0; n < planes.size(); ++n) norms[n % kConstraints] += planes[n];
  for (double& norm : norms) norm = std::sqrt(level.h * level.h * level.h * norm);
  return norms;
}

}  // namespace tilewright::bbh
