#include "bbh/mesh/transfers.h"

#include <algorithm>

namespace tilewright::bbh {
namespace {

struct Job {
  size_t from, to;  // pieces
  Box cells;
};

void resample(Transfer transfer, const State& from, const State& to, const std::vector<Job>& jobs,
              const Workers& workers) {
  std::vector<Move> moves;
  for (const Job& job : jobs) {
    if (to[job.to].is_mine()) moves.push_back({from[job.from].grid, to[job.to].grid, job.cells});
  }
  workers.backend->resample(transfer, moves);
}

// The cells above the mirror plane that a transfer to `cells` reads.
Box sources_of(Box cells, Transfer transfer = Transfer::prolongation) {
  for (int& first : cells.lo) first = first_source(transfer, first);
  for (int& end : cells.hi) end = first_source(transfer, end - 1) + kTaps;
  cells.lo[2] = std::max(cells.lo[2], 0);
  return cells;
}

// The fine cells that a patch can prolong to.
Box supplied_by(const Patch& parent) { return refined(grown(parent.interior, -kReach)); }

}  // namespace

Box needed_after_step(const Patch& patch, const std::vector<Patch>& parents) {
  Boxes unfilled{patch.cells};
  for (const Patch& parent : parents) unfilled = unfilled - supplied_by(parent);
  Box needed = sources_of(coarsened(patch.interior), Transfer::restriction);
  for (const Box& cells : unfilled) needed = needed | cells;
  return needed & patch.cells;
}

void exchange(const std::vector<Patch>& patches, const State& state, const Workers& workers) {
  Copies copies;
  for (const Piece& to : state) {
    for (const Box& buffer : Boxes{to.cells} - patches[to.patch].interior) {
      for (const Piece& from : state) {
        if (from.patch != to.patch) copies.add(from, to, buffer & patches[from.patch].interior);
      }
    }
  }
  copies.run(workers);
}

void Transfers::restrict_to(const std::vector<Patch>& patches, const State& fine,
                            const State& coarse) {
  fill_ghosts(fine, workers_);
  // The owner of fine plane 2c makes coarse plane c: its ghosts hold the rest.
  std::vector<Slab> results;
  std::vector<Job> jobs;
  for (size_t n = 0; n < fine.size(); ++n) {
    const Piece& piece = fine[n];
    const Box under = coarsened(patches[piece.patch].interior);
    const Box cells =
        under & under.with(2, (piece.cells.lo[2] + 1) / 2, (piece.cells.hi[2] + 1) / 2);
    if (cells.empty()) continue;
    jobs.push_back({n, results.size(), cells});
    results.push_back({piece.patch, piece.rank, cells});
  }
  staging_.reshape(results, workers_);
  resample(Transfer::restriction, fine, staging_, jobs, workers_);
  Copies copies;
  for (const Piece& from : staging_) {
    for (const Piece& to : coarse) copies.add(from, to, to.cells);
  }
  copies.run(workers_);
}

void Transfers::prolong(const std::vector<Patch>& parents, const State& coarse, const State& fine,
                        const std::vector<Boxes>& targets) {
  std::vector<Slab> sources;
  std::vector<Job> jobs;
  for (size_t n = 0; n < fine.size(); ++n) {
    Boxes unfilled = targets[fine[n].patch];
    for (int parent = std::ssize(parents) - 1; parent >= 0; --parent) {
      const Box supplied = supplied_by(parents[parent]) & fine[n].cells;
      Box hull{};
      for (const Box& target : unfilled) {
        if ((target & supplied).empty()) continue;
        jobs.push_back({sources.size(), n, target & supplied});
        hull = hull | (target & supplied);
      }
      if (!hull.empty()) sources.push_back({parent, fine[n].rank, sources_of(hull)});
      unfilled = unfilled - supplied;
    }
  }
  staging_.reshape(sources, workers_);
  Copies copies;
  for (const Piece& to : staging_) {
    for (const Piece& from : coarse) {
      if (from.patch == to.patch) copies.add(from, to, to.cells);
    }
  }
  copies.run(workers_);
  reflect(staging_, workers_);
  resample(Transfer::prolongation, staging_, fine, jobs, workers_);
}

const State& Transfers::midpoint(const Level& level, bool quadratic,
                                 const std::vector<Patch>& children) {
  Box needed{};
  for (const Patch& child : children) needed = needed | sources_of(child.cells);
  midpoint_.reshape(level.slabs, workers_);
  const State& older = quadratic ? level.older : level.old;
  const double a = quadratic ? 0.375 : 0.5, b = quadratic ? 0.75 : 0.5, c = quadratic ? -0.125 : 0;
  for (size_t n = 0; n < midpoint_.size(); ++n) {
    const Box cells = needed & midpoint_[n].cells;
    if (!midpoint_[n].is_mine() || cells.empty()) continue;
    workers_.backend->blend({{midpoint_[n].grid, cells},
                             {level.cur[n].grid.data, level.old[n].grid.data, older[n].grid.data},
                             {a, b, c}});
  }
  return midpoint_;
}

}  // namespace tilewright::bbh
