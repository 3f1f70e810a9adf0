// A whole evolution on a GPU, or on the emulator, against the CPU's.

#include <gtest/gtest.h>

#include "bbh/device.h"
#include "bbh/diagnostics/norms.h"
#include "bbh/diagnostics/spheres.h"
#include "bbh/initial_data/punctures.h"
#include "common/program.h"
#include "gpu/library.h"
#include "programs/bbh/support.h"
#include "programs/bbh/tiny_case.h"
#include "tilewright/error.h"

namespace tilewright::bbh {
namespace {

// All that a run leaves: the fields, and what goes into its tables.
struct Outcome {
  std::vector<Box> patches_before, patches;
  std::vector<double> fields, rows;
};

class CudaEvolution : public testing::Test {
 protected:
  void SetUp() override {
    try {
      gpu::runtime();
    } catch (const Error& error) {
      if (!std::string_view(error.what()).starts_with("CUDA cannot find a driver")) throw;
      GTEST_SKIP() << error.what();
    }
  }

  static Workers workers_on(const std::string& device) {
    const auto world = program::Communicator::world();
    return {world, {}, open_backend(device, 0, world, {})};
  }

  static std::vector<Box> finest_patches(const Spacetime& spacetime) {
    std::vector<Box> boxes;
    for (const Patch& patch : spacetime.levels.back().patches) boxes.push_back(patch.cells);
    return boxes;
  }

  static Outcome evolve(const Case& setup, int steps, const std::string& device) {
    const Workers workers = workers_on(device);
    const Punctures data(setup.binary, {});
    Spacetime spacetime(setup, 1);
    spacetime.fill([&](const Point& x) { return data.fields_at(x); }, workers);
    // As if the holes had been moving for long, so that the boxes must follow at once.
    spacetime.punctures[0](0) += 1.6 * spacetime.levels.back().h;
    spacetime.punctures[1](0) -= 1.6 * spacetime.levels.back().h;

    Outcome outcome{finest_patches(spacetime), {}, {}, {}};
    Evolution evolution(setup, spacetime, workers);
    for (int step = 0; step < steps; ++step) evolution.advance();
    outcome.patches = finest_patches(spacetime);

    std::vector<double>& rows = outcome.rows;
    for (const Point& x : spacetime.punctures) rows.insert(rows.end(), {x(0), x(1), x(2)});
    for (const SphereIntegrals& sphere : Spheres(setup).measure(spacetime, workers)) {
      rows.insert(rows.end(), {sphere.M, sphere.P_x, sphere.P_y, sphere.J_z});
      for (const auto& mode : sphere.modes) rows.insert(rows.end(), {mode.real(), mode.imag()});
    }
    for (const Level& level : spacetime.levels) {
      const auto norms = constraint_norms(level, evolution.scratch(), workers);
      rows.insert(rows.end(), norms.begin(), norms.end());
      for (const Piece& piece : level.cur) {
        Parcel cells(*workers.backend, kFields * piece.cells.volume());
        workers.backend->copy(
            std::array{Move{piece.grid, packed(cells.data(), piece.cells), piece.cells}});
        std::ranges::copy(cells.fetch(), std::back_inserter(outcome.fields));
      }
    }
    return outcome;
  }

  static void expect_the_cpus_run(const Case& setup, int steps) {
    const Outcome expected = evolve(setup, steps, "cpu"), got = evolve(setup, steps, "cuda");
    ASSERT_NE(expected.patches, expected.patches_before) << "there was no regrid";
    ASSERT_EQ(got.patches, expected.patches);
    double worst = 0;
    for (const auto part : {&Outcome::fields, &Outcome::rows}) {
      for (size_t n = 0; n < (expected.*part).size(); ++n) {
        ASSERT_NEAR((got.*part).at(n), (expected.*part)[n], 1e-10) << "number " << n;
        worst = std::max(worst, std::abs((got.*part)[n] - (expected.*part)[n]));
      }
    }
    std::cout << "largest difference: " << worst << '\n';
  }
};

TEST_F(CudaEvolution, IsTheCpusAcrossARegrid) {
  expect_the_cpus_run(parse_case(kTinyCase, "tiny"), 1);
}

// A third level makes the second interpolate its past, and the second step starts from moved boxes.
TEST_F(CudaEvolution, IsTheCpusOnALargeHierarchy) {
  Case setup = parse_case(kTinyCase, "tiny");
  setup.levels = 3;
  expect_the_cpus_run(setup, 2);
}

TEST_F(CudaEvolution, ReportsANaNAndThenGoesOn) {
  const Workers workers = workers_on("cuda");
  const Box patch = centred_box(8);
  for (const double K : {double{NAN}, 0.0}) {
    Level level;
    level.h = level.dt = 1;
    level.set_patches({{patch, patch}}, 1);
    const auto fields = [&](const Point& x) {
      Fields<double> u{};
      u.K = x == Point{0.5, 0.5, 0.5} ? K : 0;
      return u;
    };
    level.fill(fields, workers);
    EXPECT_EQ(Stepper(workers, {0.15, 2, 1e-5}).step(level, {patch}), K == 0);
  }
}

TEST_F(CudaEvolution, RefusesAnAbsentGpuAndAGridBeyondItsMemory) {
  const auto world = program::Communicator::world();
  EXPECT_THROW(open_backend("cuda:99", 0, world, {}), program::BadInput);
  EXPECT_THROW(open_backend("cuda", 1e15, world, {}), program::BadInput);
}

}  // namespace
}  // namespace tilewright::bbh
