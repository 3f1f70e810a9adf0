#include "bbh/diagnostics/norms.h"

#include <cmath>
#include <numeric>

#include "bbh/mesh/tiles.h"
#include "bbh/mesh/transfers.h"

namespace tilewright::bbh {

std::array<double, kConstraints> constraint_norms(const Level& level, State& scratch,
                                                  const Workers& workers) {
  const State& state = level.number == 0 ? level.old : level.cur;
  const Box& first = level.patches[0].cells;
  fill_ghosts(state, workers);
  scratch.reshape(level.slabs, workers);
  // Of a second patch, only what the exchange brings into the first one matters.
  std::vector<Tile> tiles = tiles_of(state, workers);
  std::erase_if(tiles, [&](const Tile& tile) { return (tile.cells & first).empty(); });
  workers.for_each(std::ssize(tiles), [&](int n) {
    const auto& [piece, cells] = tiles[n];
    workers.stencils().constraints(state[piece].grid, level.patches[state[piece].patch].cells,
                                   level.h, scratch[piece].grid, cells);
  });
  exchange(level.patches, scratch, workers);

  // A plane has one owner, so the result does not depend on how many there are.
  std::vector<double> planes(first.size(2) * kConstraints);
  for (const Piece& piece : scratch) {
    if (piece.patch != 0 || !piece.is_mine()) continue;
    workers.for_each(piece.cells.size(2) * kConstraints, [&](int task) {
      const int k = piece.cells.lo[2] + task / kConstraints, c = task % kConstraints;
      double total = 0;
      for (int j = first.lo[1]; j < first.hi[1]; ++j) {
        const double* row = piece.grid.at(first.lo[0], j, k, c);
        total += std::inner_product(row, row + first.size(0), row, 0.0);
      }
      planes[k * kConstraints + c] = total;
    });
  }
  workers.ranks.reduce(std::span(planes), MPI_SUM);
  std::array<double, kConstraints> norms{};
  for (size_t n = 0; n < planes.size(); ++n) norms[n % kConstraints] += planes[n];
  for (double& norm : norms) norm = std::sqrt(level.h * level.h * level.h * norm);
  return norms;
}

}  // namespace tilewright::bbh
