// The full black-hole case, timed as a user runs it: the program that TILEWRIGHT_BBH names, from
// its start to its last row.

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iterator>
#include <limits>
#include <sstream>

#include "core/stopwatch.h"
#include "gpu_check/benchmark.h"
#include "gpu_check/report.h"
#include "programs/bbh/tiny_case.h"
#include "support/vectors.h"

namespace tilewright::test {
namespace {

namespace fs = std::filesystem;

constexpr size_t kColumns = 7;  // t, and the coordinates of both holes
constexpr const char* kTrajectory = "bssn_BH.dat";

bool succeeds(std::vector<std::string> words) {
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  int status = 1;
  return posix_spawn(&child, argv[0], nullptr, nullptr, argv.data(), environ) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

std::vector<double> read_trajectory(const fs::path& folder) {
  std::ifstream file(folder / kTrajectory);
  file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  return {std::istream_iterator<double>(file), {}};
}

// Of the coordinates' relative errors, over the rows of `expected`.
double rms(const std::vector<double>& got, const std::vector<double>& expected) {
  double squares = 0, terms = 0;
  for (size_t n = 0; n < expected.size(); ++n) {
    const double scale = std::max(std::abs(got.at(n)), std::abs(expected[n]));
    if (n % kColumns == 0 || scale <= 1e-12) continue;
    squares += std::pow((got[n] - expected[n]) / scale, 2);
    ++terms;
  }
  return std::sqrt(squares / terms);
}

TEST_F(Benchmark, BlackHoles) {
  const char* program = std::getenv("TILEWRIGHT_BBH");
  if (program == nullptr) {
    const char* why = "Not run: tilewright-bbh needs MPI, CLI11, toml++ and LAPACK to be built.";
    note(why);
    GTEST_SKIP() << why;
  }
  const fs::path folder = testing::TempDir() + "tilewright-bbh-" + std::to_string(getpid());
  ASSERT_TRUE(fs::create_directory(folder));
  std::ofstream(folder / "tiny.toml") << bbh::kTinyCase;
  const auto run = [&](const char* device, const char* end) {
    EXPECT_TRUE(
        succeeds({program, "run", emulated() ? folder / "tiny.toml" : "full", "-o", folder / device,
                  "--device", device, "--end-time", end, "--checkpoint-every", "0"}));
    return read_trajectory(folder / device);
  };

  const Stopwatch watch;
  const std::vector<double> orbit = run("cuda", emulated() ? "1" : "100");
  const double took = watch.seconds();

  // The whole run would take the CPU many minutes.
  const fs::path golden = vector_folder("bbh") / "full";
  const bool has_golden = !emulated() && fs::exists(golden / kTrajectory);
  const auto expected = has_golden ? read_trajectory(golden) : run("cpu", emulated() ? "1" : "5");
  fs::remove_all(folder);

  const double error = rms(orbit, expected);
  EXPECT_LE(error, 1e-3);
  std::ostringstream text;
  text << "The trajectory's RMS error is " << error << " over " << expected.size() / kColumns
       << " rows, against " << (has_golden ? "AMSS-NCKU's." : "the CPU's.");
  note(text.str());

  const double seconds = emulated() ? NAN : took;
  const std::string workload = emulated() ? "a tiny case" : "the full case to t = 100";
  report().row({workload, "tilewright", seconds, seconds, 0, 0});
  mark("35 s over the time of black holes: " + workload, 35 / seconds, 1);
}

}  // namespace
}  // namespace tilewright::test
