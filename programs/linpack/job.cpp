#include "linpack/job.h"

#include <filesystem>
#include <iostream>

#include "common/files.h"
#include "common/node.h"
#include "common/program.h"
#include "linpack/benchmark.h"
#include "linpack/dat_file.h"
#include "linpack/sizing.h"

namespace tilewright::linpack {
namespace {

using program::BadInput;
using program::gibibytes;
using program::join;

constexpr size_t kLongestFile = 1 << 20;  // a real one has about 1 KiB
// A run that nobody sized leaves the rest to whatever else the machine is doing.
constexpr double kUnaskedMemoryShare = 0.5;

int count_nodes(const Communicator& world) {
  return world.reduced(int{world.node().is_root()}, MPI_SUM);
}

// Only the first rank reads, so the other nodes need no copy of the file.
std::optional<std::string> read_input(const Options& options, const Communicator& world) {
  const std::string name = options.file.value_or(kDefaultFile);
  std::string text;
  bool found = false;
  program::on_root(world, [&] {
    found = options.file || std::filesystem::exists(std::filesystem::symlink_status(name));
    if (found) text = program::read_file(name, kLongestFile);
  });
  world.broadcast(text);
  return world.reduced(int{found}, MPI_MAX) == 1 ? std::optional(text) : std::nullopt;
}

void set_grids(Sweep& sweep, const std::vector<GridShape>& grids) {
  sweep.grid_rows.clear();
  sweep.grid_cols.clear();
  for (const GridShape grid : grids) {
    sweep.grid_rows.push_back(grid.rows);
    sweep.grid_cols.push_back(grid.cols);
  }
}

void apply_options(Sweep& sweep, const Options& options) {
  if (!options.sizes.empty()) sweep.sizes = options.sizes;
  if (!options.blocks.empty()) sweep.blocks = options.blocks;
  if (!options.grids.empty()) set_grids(sweep, options.grids);
}

// Fills the lists that are still empty. N is the largest within `largest` and `bytes` a rank.
void complete(Sweep& sweep, Gemm gemm, int ranks, double bytes, int64_t largest = kLargestSize) {
  if (sweep.grid_rows.empty()) set_grids(sweep, {grid_for(ranks)});
  const GridShape grid = std::ranges::min(sweep.grids(), {}, &GridShape::size);
  if (sweep.blocks.empty()) {
    const int64_t n = sweep.sizes.empty() ? std::min(size_filling(bytes, grid), largest)
                                          : std::ranges::max(sweep.sizes);
    sweep.blocks = {block_for(n, grid, gemm)};
  }
  if (!sweep.sizes.empty()) return;
  const int block = std::ranges::max(sweep.blocks);
  const int64_t fitting = size_for_memory(bytes, grid, block);
  if (fitting == 0) throw BadInput(gibibytes(bytes), " a rank is too little for NB = ", block);
  sweep.sizes = {std::clamp<int64_t>(round_down(largest, block), block, fitting)};
}

}  // namespace

// A BLAS has its own threads, and ours would spin on their cores.
Compute compute_for(Gemm gemm, const Blas* blas, const Communicator& ranks) {
  const int threads = program::threads_per_rank(ranks);
  if (blas != nullptr) blas->set_threads(threads);
  return {gemm, blas, threads, {.threads = blas != nullptr ? 1 : threads}};
}

Job prepare(const Options& options, const Blas* blas, const Communicator& world) {
  Job job{.ranks = world.size(), .nodes = count_nodes(world)};
  job.products = blas != nullptr ? blas->name() : std::string(name(active_isa()));
  Sweep& sweep = job.sweep;
  if (const auto text = read_input(options, world)) {
    job.file = options.file.value_or(kDefaultFile);
    sweep = parse_dat(*text, *job.file, program::warn);
  }
  apply_options(sweep, options);
  const double bytes = world.reduced(program::available_memory() / world.node().size(), MPI_MIN);
  const int64_t largest = sweep.sizes.empty()
                              ? size_for_time(options.seconds, options.mixed,
                                              compute_for(options.gemm, blas, world), world)
                              : kLargestSize;
  complete(sweep, options.gemm, world.size(), kUnaskedMemoryShare * bytes, largest);
  job.method = {options.gemm, options.mixed, sweep.threshold};
  return job;
}

void check_resources(const Job& job, const Communicator& world) {
  const Sweep& sweep = job.sweep;
  if (sweep.ranks() > world.size()) {
    // In HPL's words, which users search for.
    throw BadInput("Need at least ", sweep.ranks(), " processes for these tests, but there ",
                   world.size() == 1 ? "is " : "are ", world.size(), ". Start it with mpirun -n ",
                   sweep.ranks(), ", or change P and Q with --grid",
                   job.file ? join(" or on lines 11 and 12.\nIllegal input in file ", *job.file,
                                   ". Exiting ...")
                            : "");
  }
  const int64_t n = std::ranges::max(sweep.sizes);
  for (const GridShape grid : sweep.grids()) {
    double bytes = 0;
    for (const int block : sweep.blocks) {
      if (world.rank() < grid.size())
        bytes = std::max(bytes, footprint(sweep.deepest(grid, n, block), world.rank()));
    }
    if (const auto shortfall = program::memory_shortfall(world, bytes)) {
      throw BadInput("N = ", n, " on a ", grid.rows, " x ", grid.cols, " grid needs ",
                     gibibytes(shortfall->needed), " of memory on a node that has ",
                     gibibytes(shortfall->available), " free. Lower N",
                     job.file ? join(" (line 6 of ", *job.file, ")") : "",
                     ", or let --init choose it");
    }
  }
}

void write_tuned_file(const Options& options, const Communicator& world) {
  const int running_nodes = count_nodes(world),
            nodes = options.nodes > 0 ? options.nodes : running_nodes;
  Sweep sweep;
  apply_options(sweep, options);
  const int64_t ranks = options.ranks > 0 ? options.ranks
                        : !options.grids.empty()
                            ? sweep.ranks()
                            : ceil_div<int64_t>(world.size(), running_nodes) * nodes;
  if (ranks < nodes) throw BadInput("--ranks is ", ranks, ", fewer than the ", nodes, " nodes");
  if (!options.grids.empty() && sweep.ranks() > ranks)
    throw BadInput("--ranks is ", ranks, ", but --grid needs ", sweep.ranks());
  const double node_bytes =
      options.memory_share * world.reduced(program::available_memory(), MPI_MIN);
  const double rank_bytes = node_bytes / static_cast<double>(ceil_div<int64_t>(ranks, nodes));
  complete(sweep, options.gemm, static_cast<int>(ranks), rank_bytes);
  // The title promises that the runs fit, which a given size may not.
  const Run largest{std::ranges::max(sweep.sizes), std::ranges::max(sweep.blocks),
                    std::ranges::min(sweep.grids(), {}, &GridShape::size)};
  if (footprint(largest) > rank_bytes) {
    throw BadInput("N = ", largest.n, " needs ", gibibytes(footprint(largest)),
                   " a rank, but --memory leaves each ", gibibytes(rank_bytes));
  }

  const std::string path = options.file.value_or(kDefaultFile);
  const std::string title = join("For ", ranks, " rank(s) on ", nodes, " node(s), within ",
                                 gibibytes(node_bytes), " on each");
  program::on_root(world, [&] {
    program::check_output(path, options.force);
    program::write_file(path, [&](std::ostream& out) { write_dat(out, sweep, title); });
    std::cout << "Wrote " << path << ": N = " << sweep.sizes[0] << ", NB = " << sweep.blocks[0]
              << ", " << sweep.grid_rows[0] << " x " << sweep.grid_cols[0] << ". " << title
              << ".\n";
  });
}

}  // namespace tilewright::linpack
