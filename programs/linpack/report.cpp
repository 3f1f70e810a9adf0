#include "linpack/report.h"

#include <cerrno>
#include <cinttypes>
#include <cstdarg>
#include <map>
#include <system_error>

#include "common/node.h"
#include "common/program.h"
#include "linpack/benchmark.h"

namespace tilewright::linpack {
namespace {

using program::join;

std::string word(std::int64_t number) { return std::to_string(number); }
std::string word(Order order) {
  return std::array{"Left", "Crout", "Right"}.at(static_cast<size_t>(order));
}
std::string word(Route route) {
  return std::array{"1ring", "1ringM", "2ring", "2ringM", "Blong", "BlongM"}.at(
      static_cast<size_t>(route));
}

std::string describe(const Swapping& swapping) {
  if (swapping.method == Swap::mix) return join("Mix (threshold = ", swapping.threshold, ")");
  return swapping.method == Swap::binary_exchange ? "Binary-exchange" : "Spread-roll (long)";
}

std::string describe(const Job& job) {
  const Method& method = job.method;
  const char* precision =
      method.mixed ? "Mixed precision: FP32 LU and FP64 refinement, as in HPL-MxP,"
      : method.gemm == Gemm::emulated ? "FP64 updates emulated with INT8 products,"
                                      : "FP64";
  return join(precision, method.gemm == Gemm::blas ? " on the BLAS " : " on our kernels for ",
              job.products);
}

}  // namespace

const Outcome* best_of(const std::vector<Outcome>& outcomes) {
  const Outcome* best = nullptr;
  for (const Outcome& outcome : outcomes) {
    const bool valid = outcome.verdict == Verdict::passed || outcome.verdict == Verdict::unchecked;
    if (valid && (best == nullptr || outcome.gflops() > best->gflops())) best = &outcome;
  }
  return best;
}

void Report::print(const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  std::vfprintf(out_, format, arguments);
  va_end(arguments);
}

void Report::rule(char character) { print("%s\n", std::string(80, character).c_str()); }

void Report::flush() {
  if (std::fflush(out_) != 0 || std::ferror(out_) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
  }
}

void Report::banner() {
  rule('=');
  print("Tilewright Linpack %s  --  HPL's benchmark, input and output\n", TILEWRIGHT_VERSION);
  print("%s, %d rank(s) on %d node(s)\n", job_.file ? "Read from a file" : "No input file",
        job_.ranks, job_.nodes);
  print("%s\n", describe(job_).c_str());
  if (!job_.method.is_official()) print("These rates are not official HPL results.\n");
  print("Folded into one layout: the forms of L1 and U, and ALIGN. All else runs as asked.\n");
  rule('=');
}

void Report::parameters() {
  const auto list = [&](const char* name, const auto& values) {
    constexpr size_t kPerLine = 8;
    print("%-7s:", name);
    for (size_t i = 0; i < values.size(); ++i) {
      print("%s%8s ", i > 0 && i % kPerLine == 0 ? "\n        " : "", word(values[i]).c_str());
    }
    print("\n");
  };
  const auto single = [&](const char* name, const std::string& value) {
    print("%-7s: %s\n", name, value.c_str());
  };
  const auto form = [](bool transposed) {
    return transposed ? "transposed form" : "no-transposed form";
  };
  const Sweep& sweep = job_.sweep;
  print("\nThe following parameter values will be used:\n\n");
  list("N", sweep.sizes);
  list("NB", sweep.blocks);
  single("PMAP", join(sweep.column_major ? "Column" : "Row", "-major process mapping"));
  list("P", sweep.grid_rows);
  list("Q", sweep.grid_cols);
  list("PFACT", sweep.leaf_orders);
  list("NBMIN", sweep.leaf_widths);
  list("NDIV", sweep.divisions);
  list("RFACT", sweep.recursive_orders);
  list("BCAST", sweep.routes);
  list("DEPTH", sweep.depths);
  single("SWAP", describe(sweep.swapping));
  single("L1", form(sweep.l1_transposed));
  single("U", form(sweep.u_transposed));
  single("EQUIL", sweep.swapping.equilibrates ? "yes" : "no");
  single("ALIGN", join(sweep.alignment, " double precision words"));
  print("\n");
}

void Report::begin() {
  banner();
  print(
      "\nAn explanation of the input/output parameters follows:\n"
      "T/V    : Wall time / encoded variant.\n"
      "N      : The order of the coefficient matrix A.\n"
      "NB     : The partitioning blocking factor.\n"
      "P      : The number of process rows.\n"
      "Q      : The number of process columns.\n"
      "Time   : Time in seconds to solve the linear system.\n"
      "Gflops : Rate of execution for solving the linear system.\n");
  parameters();
  if (job_.method.checks()) {
    rule('-');
    print(
        "\n- The matrix A is randomly generated for each test.\n"
        "- The following scaled residual check will be computed:\n"
        "      ||Ax-b||_oo / ( eps * ( || x ||_oo * || A ||_oo + || b ||_oo ) * N )\n"
        "- The relative machine precision (eps) is taken to be     %22.6e\n"
        "- Computational tests pass if scaled residuals are less than %19.1f\n\n",
        0x1p-53, job_.method.threshold);
  }
  flush();
}

void Report::add(const Outcome& outcome) {
  const Run& run = outcome.run;
  if (outcome.verdict == Verdict::skipped) {
    print("Skipped N = %" PRId64 ", NB = %d on %d x %d: a rank could not allocate its %s.\n", run.n,
          run.block, run.grid.rows, run.grid.cols, program::gibibytes(footprint(run)).c_str());
    return flush();
  }
  if (job_.method.checks() || !has_heading_) {
    rule('=');
    print("%-8s%12s %5s %5s %5s %18s %22s\n", "T/V", "N", "NB", "P", "Q", "Time", "Gflops");
    rule('-');
    has_heading_ = true;
  }
  print("%s%12" PRId64 " %5d %5d %5d %18.2f %22.4e\n", code_of(run).c_str(), run.n, run.block,
        run.grid.rows, run.grid.cols, outcome.seconds, outcome.gflops());
  print("HPL_pdgesv() start time %s\n", std::ctime(&outcome.start));
  print("HPL_pdgesv() end time   %s\n", std::ctime(&outcome.end));
  if (job_.method.checks()) check(outcome);
  label(outcome);
  flush();
}

void Report::check(const Outcome& outcome) {
  const bool passed = outcome.verdict == Verdict::passed;
  rule('-');
  print("||Ax-b||_oo/(eps*(||A||_oo*||x||_oo+||b||_oo)*N)= %16.8e ...... %s\n", outcome.residual,
        passed ? "PASSED" : "FAILED");
  if (passed) return;
  const Norms& norms = outcome.norms;
  print(
      "||Ax-b||_oo  . . . . . . . . . . . . . . . . . = %18.6f\n"
      "||A||_oo . . . . . . . . . . . . . . . . . . . = %18.6f\n"
      "||A||_1  . . . . . . . . . . . . . . . . . . . = %18.6f\n"
      "||x||_oo . . . . . . . . . . . . . . . . . . . = %18.6f\n"
      "||x||_1  . . . . . . . . . . . . . . . . . . . = %18.6f\n"
      "||b||_oo . . . . . . . . . . . . . . . . . . . = %18.6f\n",
      norms.residual_max, norms.a_max, norms.a_one, norms.x_max, norms.x_one, norms.b_max);
}

// Beside each result too, since results get copied without the banner.
void Report::label(const Outcome& outcome) {
  if (outcome.singular) print("The matrix is singular: a pivot was zero.\n");
  if (const auto& refinement = outcome.refinement) {
    print("Not an official HPL result: mixed precision, %s %d iteration(s)%s.\n",
          refinement->converged ? "refined in" : "which did not converge in",
          refinement->iterations,
          refinement->converged ? "" : "; solved again in FP64, and the time includes both");
  } else if (!job_.method.is_official()) {
    print("Not an official HPL result: %s.\n", job_.method.gemm == Gemm::blas
                                                   ? "products by the system's BLAS"
                                                   : "updates emulated on INT8");
  }
}

void Report::end(const std::vector<Outcome>& outcomes) {
  const auto tally = [&](Verdict verdict, const char* text) {
    print("         %6td tests %s\n", std::ranges::count(outcomes, verdict, &Outcome::verdict),
          text);
  };
  rule('=');
  print("\nFinished %6zu tests with the following results:\n", outcomes.size());
  if (job_.method.checks()) {
    tally(Verdict::passed, "completed and passed residual checks,");
    tally(Verdict::failed, "completed and failed residual checks,");
  } else {
    tally(Verdict::unchecked, "completed without checking,");
  }
  tally(Verdict::skipped, "skipped because of illegal input values.");
  rule('-');
  print("\nEnd of Tests.\n");
  rule('=');
  if (outcomes.size() > 1) summary(outcomes);
  flush();
}

// Sizes are what a sweep's rates differ by most, so each gets its own line.
void Report::summary(const std::vector<Outcome>& outcomes) {
  const Outcome* const best = best_of(outcomes);
  if (best == nullptr)
    return print("\nSummary: none of the %zu runs gave a result.\n", outcomes.size());
  std::map<std::int64_t, std::vector<Outcome>> by_size;
  for (const Outcome& outcome : outcomes) by_size[outcome.run.n].push_back(outcome);
  const auto line = [&](const char* start, const Outcome& outcome) {
    const Run& run = outcome.run;
    // The code goes without its first two letters, which scripts search for.
    print("%s %.2f Gflops at N = %" PRId64 ", NB = %d, P x Q = %d x %d, variant %s\n", start,
          outcome.gflops(), run.n, run.block, run.grid.rows, run.grid.cols,
          code_of(run).c_str() + 2);
  };
  print("\nSummary of %zu runs%s, with the best at each size:\n", outcomes.size(),
        job_.method.checks() ? "" : " that were not checked");
  for (const auto& [n, group] : by_size) {
    if (const Outcome* const fastest = best_of(group)) line(" ", *fastest);
  }
  line("Best run:", *best);
}

void Report::list_runs(double available_bytes) {
  banner();
  parameters();
  print("%6s %-10s%12s %5s %5s %5s %14s %14s\n", "Run", "Variant", "N", "NB", "P", "Q",
        "GiB a rank", "GiB in all");
  std::int64_t count = 0;
  for (const GridShape grid : job_.sweep.grids()) {
    job_.sweep.for_each_run(grid, [&](const Run& run) {
      print("%6" PRId64 " %-10s%12" PRId64 " %5d %5d %5d %14.2f %14.2f\n", ++count,
            code_of(run).c_str(), run.n, run.block, grid.rows, grid.cols, 0x1p-30 * footprint(run),
            0x1p-30 * footprint(run) * static_cast<double>(grid.size()));
    });
  }
  print("\nA dry run of %" PRId64 " run(s), which need %" PRId64
        " rank(s). This node has %s free.\n",
        count, job_.sweep.ranks(), program::gibibytes(available_bytes).c_str());
  flush();
}

}  // namespace tilewright::linpack
