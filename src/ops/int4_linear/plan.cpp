#include "ops/int4_linear/plan.h"

#include <algorithm>

namespace tilewright::linear {
namespace {

// Up to here, rounding all rows is a small part of a worker's share of the product.
constexpr int kMaxStreamedRows = 16;

// Whole register tiles (up to 6 rows) and whole AMX tiles (16).
constexpr int kRowStep = 48;
// Fewer would wait for the weights, which each block of rows reads again.
constexpr int kMinRows = 32;

// The last task, which one worker does alone, is then about 1% of the call.
constexpr int kTasksPerThread = 64;

}  // namespace

// A core reads a byte in the time of about four flops, and one row's products hide behind that.
double cost(const Sizes& s) {
  return static_cast<double>(s.panels * s.panel_bytes) * std::max(s.rows, 4);
}

Plan plan(const Sizes& s, const Cpu& cpu, int threads) {
  if (s.rows <= kMaxStreamedRows) return {true, s.rows, s.panels};
  // The rows are read again for every panel, so they take half of L2 at most.
  const auto fitting = static_cast<int>(cpu.l2_bytes / 2 / s.row_bytes);
  const int rows = std::min(s.rows, std::max(round_down(fitting, kRowStep), kMinRows));
  const int cuts = ceil_div(threads == 1 ? 1 : kTasksPerThread * threads, ceil_div(s.rows, rows));
  return {false, rows, ceil_div(s.panels, cuts)};
}

}  // namespace tilewright::linear
