#include "bench/bench.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <iomanip>
#include <numeric>

#include "core/cpu.h"
#include "core/dtype.h"
#include "core/parallel.h"
#include "core/stopwatch.h"
#include "matrix/peak.h"
#include "tilewright/error.h"

namespace tilewright::bench {
namespace {

constexpr int kFailed = 1, kBadInput = 2;

// The first three are those of `tilewright bench`, so that the figures compare.
constexpr int kRounds = 10, kFewRounds = 3;
constexpr double kTurnSeconds = 0.04;     // a short runner repeats, to warm its caches and threads
constexpr int64_t kPeakRounds = 500'000;  // long enough for the clock to settle
constexpr double kRaceSeconds = 3;        // past this, few rounds do: a slow board needs a minute
constexpr size_t kMemoryBytes = size_t{256} << 20;  // beyond the caches, and fits any board

using Runner = std::function<double()>;  // returns the operations or bytes that it did

int64_t elements(const Dims& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

// The runners take turns, so that all meet the same neighbours and the same heat.
std::vector<double> best_rates(const std::vector<Runner>& runners, bool quick) {
  std::vector<double> rates(runners.size());
  const Stopwatch race;
  for (int round = 0; round < (quick ? 1 : kRounds); ++round) {
    if (round >= kFewRounds && race.seconds() > kRaceSeconds) break;
    for (size_t i = 0; i < runners.size(); ++i) {
      const Stopwatch turn;
      do {
        const Stopwatch run;
        const double done = runners[i]();
        rates[i] = std::max(rates[i], done / run.seconds());
      } while (!quick && turn.seconds() < kTurnSeconds);
    }
  }
  return rates;
}

// The level in use, less its matrix unit.
Isa vector_isa() {
  const Isa isa = active_isa();
  return isa == Isa::amx ? Isa::avx512_bf16 : isa == Isa::ime ? Isa::rvv256 : isa;
}

Runner runner_at(const Limit& limit, bool quick, Isa isa = vector_isa()) {
  if (limit.bytes == 0) {
    const int64_t rounds = quick ? 100 : kPeakRounds;
    return [=] { return matrix::run_peak_loop(limit.peak, rounds, {.max_isa = isa}); };
  }
  const auto memory = std::make_shared<Workspace>();
  const std::span floats(reinterpret_cast<float*>(memory->reserve(limit.bytes)), limit.bytes / 4);
  std::ranges::fill(floats, 1.0F);  // untouched pages would all be one page of zeros
  return [memory, floats] { return matrix::run_read_loop(floats, 1); };
}

std::string fixed(double value, int decimals) {
  return text(std::fixed, std::setprecision(decimals), value);
}

std::string describe(const Limit& limit) {
  if (limit.bytes == 0) return text(name(limit.peak), " peak");
  return text("read of ", ceil_div(limit.bytes, 1 << 20), " MiB");
}

std::string describe(double rate, const Limit& limit) {
  return text(fixed(rate / 1e9, 2), limit.bytes == 0 ? " G op/s" : " GB/s");
}

// Each distinct line of Linux's that names a core. Arm's give only numbers, and a board may have
// two kinds.
void print_cpu_model(std::ostream& out) {
  std::ifstream cpuinfo("/proc/cpuinfo");
  std::vector<std::string> seen;
  for (std::string line; std::getline(cpuinfo, line);) {
    std::erase(line, '\t');
    for (const char* key : {"model name:", "uarch:", "CPU implementer:", "CPU part:"}) {
      if (!line.starts_with(key) || std::ranges::count(seen, line) != 0) continue;
      out << "- " << seen.emplace_back(line) << '\n';
    }
  }
}

void print_machine(std::ostream& out, bool quick) {
  out << "## Tilewright " TILEWRIGHT_VERSION " on " TILEWRIGHT_ARCHITECTURE "\n\n";
  if (quick) out << "**A quick run: its times mean nothing.**\n\n";
  print_cpu_model(out);
  out << "- level: " << name(active_isa()) << "; supported:";
  for (const Isa isa : kAllIsas) {
    if (is_supported(isa)) out << ' ' << name(isa);
  }
  if (const auto advice = advice_for(this_cpu()); !advice.empty()) out << "; " << advice;
  out << "\n- threads: " << max_threads({}) << "\n- caches that blocks are sized for: L1 "
      << this_cpu().l1_bytes / 1024 << " KiB, L2 " << this_cpu().l2_bytes / 1024 << " KiB\n";
  // Flushed as it goes, so that a crash on new hardware shows how far the run came.
  out.flush();

  const auto print_limit = [&](const Limit& limit, Isa isa) {
    const double rate = best_rates({runner_at(limit, quick, isa)}, quick)[0];
    out << "- " << describe(limit) << (isa == vector_isa() ? "" : " of the matrix unit") << ": "
        << describe(rate, limit) << '\n'
        << std::flush;
  };
  for (const DType dtype : {DType::f64, DType::f32, DType::bf16, DType::i8}) {
    print_limit({.peak = dtype}, vector_isa());
  }
  if (active_isa() == Isa::amx) print_limit({.peak = DType::bf16}, active_isa());
  if (active_isa() != vector_isa()) print_limit({.peak = DType::i8}, active_isa());
  print_limit({.bytes = quick ? size_t{1} << 20 : kMemoryBytes}, vector_isa());
}

// Prints one row, and returns whether the result was right. A wrong one is not timed.
bool check_and_time(const Workload& workload, bool quick, std::ostream& out) {
  Setup setup(quick, {}), portable(quick, {.max_isa = Isa::portable});
  const Job job = workload.make(setup);
  out << "| " << workload.name << " | " << job.description << " | " << std::flush;
  job.run();
  workload.make(portable).run();
  const double error = setup.error_from(portable);
  if (std::isnan(error) || error > job.tolerance) {
    out << text("**WRONG**: ", std::setprecision(2), error, ", over ", job.tolerance)
        << " | | | | |\n";
    return false;
  }
  const Runner ours = [&] {
    job.run();
    return job.calls * job.work;
  };
  const std::vector<double> rates = best_rates({ours, runner_at(job.limit, quick)}, quick);
  out << text(std::setprecision(2), error) << " | " << fixed(1e3 * job.work / rates[0], 3) << " | "
      << describe(rates[0], job.limit) << " | " << describe(job.limit) << ", "
      << describe(rates[1], job.limit) << " | " << fixed(job.products * rates[0] / rates[1], 2)
      << " |\n";
  return true;
}

// Returns the number of wrong results.
int print_report(std::span<const Workload> workloads, bool quick, std::ostream& out) {
  print_machine(out, quick);
  out << (active_isa() == Isa::portable
              ? "\nWith no lower level to compare with, results are only checked to be finite and "
                "to repeat.\n"
              : "\nAn error is the largest difference from the portable level's result, over that "
                "result's largest value.\n")
      << "Peaks are those of vectors: a matrix unit, or 4-bit weights, can take a share past 1.\n"
      << "\n| operator | workload | error | ms | rate | limit, timed in turns | share |\n"
         "|---|---|--:|--:|--:|---|--:|\n";
  int wrong = 0;
  for (const Workload& workload : workloads) wrong += !check_and_time(workload, quick, out);
  return wrong;
}

}  // namespace

Tensor Setup::allocate(DType dtype, const Dims& shape) {
  return {memory_.emplace_back().reserve(elements(shape) * size_of(dtype)), dtype, shape};
}

Tensor Setup::uniform(DType dtype, const Dims& shape, double low, double high) {
  const Tensor tensor = allocate(dtype, shape);
  for (int64_t i = 0, count = elements(shape); i < count; ++i) {
    write_real(tensor.data, dtype, i, low + (high - low) * 0x1p-64 * random_());
  }
  return tensor;
}

Tensor Setup::output(DType dtype, const Dims& shape) {
  const Tensor tensor = outputs_.emplace_back(allocate(dtype, shape));
  std::memset(tensor.data, 0xFF, elements(shape) * size_of(dtype));  // NaN in every float type
  return tensor;
}

double Setup::error_from(const Setup& expected) const {
  double worst = 0;
  for (size_t o = 0; o < outputs_.size(); ++o) {
    const Tensor& got = outputs_[o];
    double difference = 0, largest = 0;
    for (int64_t i = 0, count = elements(got.shape); i < count; ++i) {
      const double value = read_real(expected.outputs_[o].data, got.dtype, i);
      const double distance = std::abs(read_real(got.data, got.dtype, i) - value);
      if (!std::isfinite(distance)) return distance;
      difference = std::max(difference, distance);
      largest = std::max(largest, std::abs(value));
    }
    worst = std::max(worst, difference / largest);
  }
  return worst;
}

int run(std::span<const Workload> workloads, const std::vector<std::string>& arguments,
        std::ostream& out, std::ostream& errors) {
  const auto fail = [&](int status, const auto&... parts) {
    out.flush();
    errors << text("tilewright-bench: ", parts..., '\n');
    return status;
  };
  const auto given = [&](const std::string& word) {
    return std::ranges::count(arguments, word) > 0;
  };
  std::string names;
  std::vector<Workload> chosen;
  for (const Workload& workload : workloads) {
    if (!names.ends_with(" " + workload.name)) names += " " + workload.name;
    if (given(workload.name)) chosen.push_back(workload);
  }
  if (given("--help") || given("-h")) {
    out << "Usage: tilewright-bench [--quick] [OPERATOR...]\n\n"
           "Checks and times the kernels on this CPU, and prints a report in Markdown.\n\n"
           "  OPERATOR  any of"
        << names
        << "; all by default\n"
           "  --quick   check tiny shapes once; the times mean nothing\n\n"
           "OMP_NUM_THREADS sets the threads, and TILEWRIGHT_ISA caps the level.\n"
           "The status is 1 if a result is wrong, and 2 for bad input.\n";
    return 0;
  }
  for (const std::string& word : arguments) {
    if (word != "--quick" && std::ranges::count(workloads, word, &Workload::name) == 0) {
      return fail(kBadInput, "expected --quick, --help or any of", names, ", got '", word, "'");
    }
  }
  try {
    active_isa();
  } catch (const Error& error) {
    return fail(kBadInput, error.what());
  }
  try {
    const int wrong = print_report(chosen.empty() ? workloads : chosen, given("--quick"), out);
    if (wrong != 0) return fail(kFailed, "wrong results in ", wrong, " of the workloads");
    return out.flush() ? 0 : fail(kFailed, "cannot write the report");
  } catch (const std::bad_alloc&) {
    return fail(kFailed, "out of memory");
  } catch (const std::exception& error) {
    return fail(kFailed, error.what());
  }
}

}  // namespace tilewright::bench
