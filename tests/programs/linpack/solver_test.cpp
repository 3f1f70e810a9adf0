#include <gtest/gtest.h>

#include <cmath>

#include "linpack/benchmark.h"
#include "linpack/sweep.h"
#include "support/levels.h"
#include "support/vectors.h"

namespace tilewright::linpack {
namespace {

constexpr Compute kOneThread{.context = {.threads = 1}};

// [A | b], column by column, straight from the recurrence.
Vector stream(int64_t n) {
  Vector entries(n * (n + 1));
  uint64_t x = 100;
  for (double& entry : entries) {
    x = 6364136223846793005 * x + 1;
    entry = 0.5 - std::ldexp(static_cast<double>(x), -64);
  }
  return entries;
}

// Gauss-Jordan elimination in extended precision.
Vector plain_solution(int64_t n) {
  const Vector entries = stream(n);
  std::vector<long double> wide(entries.begin(), entries.end());
  const Strided<long double> a{wide.data(), n, n + 1, 1, n};
  for (int64_t k = 0; k < n; ++k) {
    int64_t pivot = k;
    for (int64_t i = k; i < n; ++i) pivot = std::abs(a(i, k)) > std::abs(a(pivot, k)) ? i : pivot;
    for (int64_t j = k; j <= n; ++j) std::swap(a(k, j), a(pivot, j));
    for (int64_t j = k + 1; j <= n; ++j) {
      const long double above = a(k, j) / a(k, k);
      for (int64_t i = 0; i < n; ++i) a(i, j) = i == k ? above : a(i, j) - a(i, k) * above;
    }
  }
  return {wide.end() - n, wide.end()};
}

void expect_close(const Vector& x, const Vector& expected, double tolerance) {
  ASSERT_EQ(x.size(), expected.size());
  Vector errors = x;
  for (size_t i = 0; i < x.size(); ++i) errors[i] -= expected[i];
  EXPECT_LE(max_norm(errors), tolerance * max_norm(expected));
}

// Calls test(ranks) on the first ranks of the world, as many as the grid takes.
void on_grid(GridShape grid, const auto& test) {
  const Communicator world = Communicator::world();
  ASSERT_GE(world.size(), grid.size()) << "start the tests with mpirun";
  if (const auto ranks = world.first(static_cast<int>(grid.size()))) test(*ranks);
  world.wait_idly();
}

Result expect_solved(const Run& run, const Communicator& ranks, const Method& method = {},
                     const Compute& compute = kOneThread) {
  SCOPED_TRACE(testing::Message() << code_of(run) << ", N " << run.n << ", NB " << run.block << ", "
                                  << run.grid.rows << " x " << run.grid.cols);
  Result result = perform(run, method, compute, ranks);
  EXPECT_EQ(result.outcome.verdict, Verdict::passed);
  // These matrices have condition numbers below 1e5. Refinement stops at a residual of 16.
  expect_close(result.x, plain_solution(run.n), method.mixed ? 1e-8 : 1e-11);
  return result;
}

TEST(Solver, SolvesOnAnyGrid) {
  for (const GridShape grid : {GridShape{1, 1}, {1, 2}, {2, 1}, {3, 1}, {2, 3}, {3, 2, true}}) {
    on_grid(grid, [&](const Communicator& ranks) {
      // N = 0; ranks that own nothing; N < NB; b in a block of its own; a last block of one.
      for (const auto& [n, block] :
           {std::pair{0, 4}, {1, 1}, {5, 4}, {7, 1000}, {24, 4}, {41, 8}}) {
        expect_solved({n, block, grid}, ranks);
        const Result mixed = expect_solved({n, block, grid}, ranks, {.mixed = true});
        EXPECT_TRUE(mixed.outcome.refinement->converged);
        EXPECT_LE(mixed.outcome.refinement->iterations, 3);
      }
    });
  }
}

TEST(Solver, SolvesWithEveryPanelOrder) {
  const std::vector orders{Order::left, Order::crout, Order::right};
  const Sweep sweep{.sizes = {23},
                    .blocks = {11},
                    .leaf_orders = orders,
                    .leaf_widths = {1, 3},
                    .divisions = {2, 3},
                    .recursive_orders = orders};
  on_grid({2, 1}, [&](const Communicator& ranks) {
    sweep.for_each_run({2, 1}, [&](const linpack::Run& run) { expect_solved(run, ranks); });
  });
}

// These move data and do no arithmetic, so not even the last bit may change.
TEST(Solver, BroadcastsAndLookAheadChangeNothing) {
  on_grid({1, 6}, [](const Communicator& ranks) {
    const Vector usual = expect_solved({45, 5, {1, 6}}, ranks).x;
    for (int route = 0; route < 6; ++route) {
      for (const int depth : {0, 2, 99}) {
        const Variant variant{.depth = depth, .route = static_cast<Route>(route)};
        EXPECT_EQ(expect_solved({45, 5, {1, 6}, variant}, ranks).x, usual);
      }
    }
  });
}

TEST(Solver, SwapsChangeNothing) {
  for (const GridShape grid : {GridShape{4, 1}, {5, 1}, {3, 2}}) {
    on_grid(grid, [&](const Communicator& ranks) {
      const Vector usual = expect_solved({43, 6, grid}, ranks).x;
      for (const Swapping swapping : {Swapping{Swap::mix, 8}, {Swap::spread_roll, 0, false}}) {
        EXPECT_EQ(expect_solved({43, 6, grid, {.swapping = swapping}}, ranks).x, usual);
      }
    });
  }
}

TEST(Solver, AZeroPivotIsSingularOnEveryRank) {
  const linpack::Run run{12, 3, {2, 2}};
  on_grid(run.grid, [&](const Communicator& ranks) {
    const Grid grid(run, ranks);
    Workspace memory;
    Arena arena(memory.reserve(bytes_for<Storage<double>>(grid, 1)));
    const Storage<double> storage(arena, grid, 1);
    System(grid, kOneThread).fill(storage.matrix);
    for (int64_t i = 0; grid.cols.owns(4) && i < storage.matrix.rows; ++i) {
      storage.matrix(i, grid.cols.before(4)) = 0;
    }
    Phases phases;
    EXPECT_FALSE(Lu<double>(grid, {}, kOneThread, storage, false, phases).factor());
  });
}

TEST(Solver, ANanIsNeverBelowTheThreshold) {
  const Vector r{1e-20, std::nan(""), 1e-20};
  EXPECT_TRUE(std::isnan(scaled_residual({.residual_max = max_norm(r), .b_max = 1}, 3)));
}

class Linpack : public test::OnLevel {
 protected:
  static Compute compute(int threads) { return {.context = context(threads)}; }
};

template <class T>
void expect_entries(const Grid& grid, const Compute& compute, const Vector& entries) {
  std::vector<T> local(grid.local_rows() * grid.local_cols()), expected;
  System(grid, compute)
      .fill<T>({local.data(), grid.local_rows(), grid.local_cols(), grid.local_cols(), 1});
  for (int64_t i = 0; i < grid.n; ++i) {
    for (int64_t j = 0; j <= grid.n; ++j) {
      if (grid.rows.owns(i) && grid.cols.owns(j)) expected.push_back(entries[i + j * grid.n]);
    }
  }
  EXPECT_EQ(local, expected);
}

TEST_P(Linpack, MakesHplsMatrixBitForBit) {
  const Vector entries = stream(101);
  EXPECT_EQ(Vector(entries.begin(), entries.begin() + 3),
            (Vector{-5.159944193766641e-05, 0.38413122531282284, 0.4436836675989427}));
  on_grid({3, 2}, [&](const Communicator& ranks) {
    const Grid grid({101, 7, {3, 2}}, ranks);
    expect_entries<double>(grid, compute(1), entries);
    expect_entries<float>(grid, compute(1), entries);
    EXPECT_EQ(System(grid, compute(1)).b(), Vector(entries.end() - 101, entries.end()));
  });
}

// Large enough for packed products, for pivots beyond the first stretch, and for several threads.
TEST_P(Linpack, ThreadsChangeNothing) {
  on_grid({1, 1}, [](const Communicator& ranks) {
    for (const bool mixed : {false, true}) {
      const Result alone = perform({613, 72}, {.mixed = mixed}, compute(1), ranks);
      EXPECT_LT(alone.outcome.residual, mixed ? 16 : 0.02);  // a wrong pivot would raise it
      EXPECT_EQ(alone.outcome.refinement.value_or(Refinement{}).converged, mixed);
      EXPECT_EQ(perform({613, 72}, {.mixed = mixed}, compute(3), ranks).x, alone.x);
    }
  });
}

TEST_P(Linpack, FindsTheFirstLargestEntry) {
  const Arithmetic<float> arithmetic(compute(1));
  for (const int at : {0, 1, 15, 511, 512, 1099}) {
    std::vector<float> x(1101, 1);
    x[at] = -2;
    x[1100] = 2;
    x[7] = std::nanf("");
    EXPECT_EQ(arithmetic.stages.largest(x.data(), std::ssize(x)), at);
  }
}

TILEWRIGHT_TEST_ON(test::kWidths, Linpack);

TEST(Conformance, HplsSystemAndSolution) {
  const auto files = test::read_vectors("hpl");
  if (files.empty()) GTEST_SKIP() << "no hpl vectors; set TILEWRIGHT_VECTORS";
  for (const test::VectorFile& file : files) {
    SCOPED_TRACE(file.name);
    const linpack::Run run{static_cast<int64_t>(file.numbers.at("N")), 16, {1, 2}};
    const int64_t n = run.n;
    Vector entries = stream(n);
    const Strided<double> system{entries.data(), n, n + 1, 1, n};
    for (const auto& [name, block] : {std::pair{"A", system.block(0, 0, n, n)},
                                      {"A_last_row", system.block(n - 1, 0, 1, n)},
                                      {"b", system.block(0, n, n, 1)}}) {
      if (!file.tensors.contains(name)) continue;
      const test::Buffer& hpls = file.tensors.at(name);
      for (int64_t i = 0; i < hpls.size(); ++i) block(i / block.cols, i % block.cols) = hpls[i];
    }
    EXPECT_EQ(entries, stream(n));
    on_grid(run.grid, [&](const Communicator& ranks) {
      expect_entries<double>(Grid(run, ranks), kOneThread, entries);
      expect_close(perform(run, {}, kOneThread, ranks).x, file.tensors.at("x").values(), 1e-9);
    });
  }
}

}  // namespace
}  // namespace tilewright::linpack
