#include "ops/emulated_gemm/cuda/plan.h"

#include "core/even_piece.h"
#include "ops/emulated_gemm/error_model.h"

namespace tilewright::emulation::cuda {
namespace {

// So many products of two int8 fit an int32.
constexpr int kMaxProducts = (1 << 17) - 1;

// Keeps a panel's indices within int.
constexpr int kMaxSide = 1 << 15;

// An eighth of the device's memory, up to this, which holds 8192^3 with 24 moduli in one panel.
constexpr int64_t kMaxBytes = int64_t{5} << 30;

// Rows are given up first, since B's planes stay while they pass and nothing is split twice. This
// many still give every multiprocessor several tiles.
constexpr int kAmpleRows = 2048;

// The tensor cores of sm_90 and sm_10x reach their full rate only through instructions that our
// kernel does not use. cuBLAS does, but it leaves int32 sums, which cost 8 more bytes of traffic
// than a residue. If it is half as fast again, at 3 TB/s that pays from about this length. Smaller
// panels are bound by launches, of which it needs one or two for each sum.
constexpr int kCublasDepth = 2048, kCublasSide = 1024;

bool prefers_cublas(const Problem& problem, const Method& method, const Plan& plan,
                    const gpu::Facts& facts) {
  if (facts.capability < 90 || facts.capability >= 120) return false;
  if (problem.triangle != Triangle::both) return false;  // our kernel skips half of the tiles
  if (lesser(plan.rows, plan.cols) < kCublasSide) return false;
  return method.scheme != EmulationScheme::crt || plan.depth >= kCublasDepth;
}

}  // namespace

Plan make_plan(const Problem& problem, const Method& method, bool judges, const gpu::Facts& facts,
               const Overrides& overrides) {
  const bool crt = method.scheme == EmulationScheme::crt;
  const auto within = [&](int rows, int cols, int depth) {
    Plan plan{};
    plan.rows = even_piece(problem.m(), rows, kBlock);
    plan.cols = even_piece(problem.n(), cols, kBlock);
    plan.depth = even_piece(problem.k(), round_down(depth, kRun), kRun);
    plan.line_bytes = method.terms * plan.depth;
    plan.entry_bytes = method.sums() * (crt ? 1 : plan.depth < problem.k() ? 8 : 4);
    if (judges) {
      plan.line_bytes = greater(plan.line_bytes, 2 * lesser(plan.depth, kMagnitudeDepth));
      plan.entry_bytes = greater(plan.entry_bytes, 8);
    }
    return plan;
  };

  const int64_t budget =
      overrides.max_bytes.value_or(lesser<int64_t>(facts.memory_bytes / 8, kMaxBytes));
  // The pairs of digits on a diagonal share one sum.
  Plan plan = within(kMaxSide, kMaxSide, kMaxProducts / (crt ? 1 : method.terms));
  while (plan.bytes() > budget) {
    int rows = plan.rows, cols = plan.cols, depth = plan.depth;
    // A slice costs a pass over the sums, so it stays several times as long as a side.
    if (depth > 4 * greater(rows, cols)) {
      depth /= 2;
    } else if (greater(rows, cols) > kBlock) {
      (rows > lesser(cols, kAmpleRows) ? rows : cols) /= 2;
    } else {
      break;
    }
    plan = within(rows, cols, depth);
  }
  plan.cublas = overrides.cublas.value_or(prefers_cublas(problem, method, plan, facts));
  return plan;
}

}  // namespace tilewright::emulation::cuda
