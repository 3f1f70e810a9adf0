// tilewright linpack: the Linpack benchmark, compatible with netlib's HPL. See docs/linpack.md.
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <memory>

#include "common/files.h"
#include "common/node.h"
#include "common/program.h"
#include "linpack/benchmark.h"
#include "linpack/json.h"
#include "linpack/report.h"

namespace tilewright::linpack {
namespace {

using program::BadInput;
using program::on_root;

using Stream = std::shared_ptr<std::FILE>;

Stream open_output(const Job& job, const Options& options) {
  const Sweep& sweep = job.sweep;
  if (sweep.device == kStdout || sweep.device == kStderr) {
    return {sweep.device == kStderr || options.json ? stderr : stdout, [](std::FILE*) {}};
  }
  const std::string& name = sweep.output_name;
  if (name.empty())
    throw BadInput(*job.file, ", line 3: device ", sweep.device, " needs the name of a file");
  if (std::error_code absent; std::filesystem::equivalent(name, *job.file, absent)) {
    throw BadInput(*job.file, ", line 3: the output would replace this file");
  }
  if (!std::filesystem::is_character_file(name)) program::check_output(name, options.force);
  std::FILE* const file = std::fopen(name.c_str(), "w");
  if (file == nullptr) throw BadInput(name, ": ", std::strerror(errno));
  return {file, std::fclose};
}

// On a terminal, and once a run has lasted long enough for anyone to wonder. Its last call, at 1,
// wipes the line.
Progress progress_line(const Run& run) {
  if (isatty(STDERR_FILENO) == 0) return {};
  return [n = run.n, start = MPI_Wtime()](double done) {
    const double seconds = MPI_Wtime() - start;
    if (seconds < 1) return;
    std::fputs("\r\033[K", stderr);
    if (done < 1)
      std::fprintf(stderr, "N = %s: %.0f%% after %.0f s", std::to_string(n).c_str(), 100 * done,
                   seconds);
  };
}

// Returns the outcomes on the first rank, which is part of every grid.
std::vector<Outcome> run_all(const Job& job, const Blas* blas, Report& report,
                             const Communicator& world) {
  std::vector<Outcome> outcomes;
  for (const GridShape grid : job.sweep.grids()) {
    if (const auto ranks = world.first(static_cast<int>(grid.size()))) {
      const Compute compute = compute_for(job.method.gemm, blas, *ranks);
      job.sweep.for_each_run(grid, [&](const Run& run) {
        const Progress progress = world.is_root() ? progress_line(run) : Progress();
        const Outcome outcome = perform(run, job.method, compute, *ranks, progress).outcome;
        if (!world.is_root()) return;
        outcomes.push_back(outcome);
        report.add(outcome);
      });
    }
    world.wait_idly();
  }
  return outcomes;
}

int benchmark(const Options& options, const Communicator& world) {
  std::unique_ptr<Blas> blas;
  if (options.gemm == Gemm::blas)
    program::together(world, [&] { blas = std::make_unique<Blas>(); });
  const Job job = prepare(options, blas.get(), world);
  if (options.dry_run) {
    on_root(world, [&] {
      if (!options.json) return Report(job, stdout).list_runs(program::available_memory());
      std::puts(runs_as_json(job).c_str());
    });
    return 0;
  }
  check_resources(job, world);
  Stream out;
  on_root(world, [&] { out = open_output(job, options); });
  Report report(job, out.get());
  on_root(world, [&] { report.begin(); });
  const std::vector<Outcome> outcomes = run_all(job, blas.get(), report, world);
  on_root(world, [&] {
    report.end(outcomes);
    if (options.json) std::puts(results_as_json(job, outcomes).c_str());
    const auto count = [&](Verdict verdict) {
      return std::ranges::count(outcomes, verdict, &Outcome::verdict);
    };
    if (count(Verdict::failed) + count(Verdict::skipped) == 0) return;
    throw program::Failure("of ", outcomes.size(), " run(s), ", count(Verdict::failed),
                           " failed and ", count(Verdict::skipped), " could not allocate memory");
  });
  return 0;
}

}  // namespace
}  // namespace tilewright::linpack

int main(int argc, char** argv) {
  using namespace tilewright::linpack;
  return tilewright::program::run("linpack", argc, argv, [&](const Communicator& world) {
    const std::optional<Options> options = parse_options(argc, argv, world.is_root());
    if (options && options->init) write_tuned_file(*options, world);
    return options && !options->init ? benchmark(*options, world) : 0;
  });
}
