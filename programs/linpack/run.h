// What one run of the benchmark is asked to do, and what comes of it.
#pragma once

#include <cstdint>
#include <ctime>
#include <optional>

namespace tilewright::linpack {

// The values of these three are their codes in HPL.dat.
enum class Order { left, crout, right };
enum class Route { ring, ring_modified, two_rings, two_rings_modified, roll, roll_modified };
enum class Swap { binary_exchange, spread_roll, mix };

enum class Gemm { native, blas, emulated };

struct Swapping {
  Swap method = Swap::mix;
  int threshold = 64;  // `mix` exchanges up to this many columns, and rolls more
  bool equilibrates = true;
};

// Choices that change only the speed and the rounding. The defaults are the usual ones.
struct Variant {
  int depth = 1;
  Route route = Route::ring_modified;
  Order recursive_order = Order::crout;
  Order leaf_order = Order::right;
  int leaf_width = 4;
  int divisions = 2;
  Swapping swapping = {};
};

struct GridShape {
  int rows = 1, cols = 1;
  bool column_major = false;

  std::int64_t size() const { return std::int64_t{rows} * cols; }
};

struct Run {
  std::int64_t n;
  int block;
  GridShape grid = {};
  Variant variant = {};

  double flops() const { return (2.0 / 3 * n + 1.5) * n * n; }
};

// HPL's usual threshold, and HPL-MxP's only one.
inline constexpr double kUsualThreshold = 16;

// How all runs are done.
struct Method {
  Gemm gemm = Gemm::native;
  bool mixed = false;
  double threshold = kUsualThreshold;

  bool checks() const { return threshold > 0; }
  bool is_official() const { return gemm == Gemm::native && !mixed; }
};

// Where the time went, in seconds. Each includes its own communication.
struct Phases {
  double panel = 0, wait = 0, swap = 0, solve = 0, update = 0, substitute = 0;
};

struct Norms {
  double residual_max = 0, a_max = 0, a_one = 0, x_max = 0, x_one = 0, b_max = 0;
};

struct Refinement {
  int iterations = 0;
  bool converged = false;  // if not, the system was solved again in FP64, within the same time
};

enum class Verdict { passed, failed, unchecked, skipped };

struct Outcome {
  Run run;
  Verdict verdict = Verdict::skipped;
  int threads = 0;  // the fewest of any rank
  double seconds = 0;
  std::time_t start = 0, end = 0;
  Phases phases = {};  // means over the ranks
  bool singular = false;
  double residual = 0;
  Norms norms = {};
  std::optional<Refinement> refinement = {};
  double peak_bytes = 0;  // the most that any rank has held since it started

  double gflops() const { return seconds > 0 ? run.flops() / seconds / 1e9 : 0; }
};

}  // namespace tilewright::linpack
