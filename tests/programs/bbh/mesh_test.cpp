#include <cmath>

#include "bbh/mesh/transfers.h"
#include "bbh/stepper.h"
#include "programs/bbh/support.h"

namespace tilewright::bbh {
namespace {

Boxes interiors(int i, int j) {
  const MovingBoxes boxes{{centred_box(16, i, j), centred_box(16)}, {}, {}};
  Boxes result;
  for (const Patch& patch : boxes.patches()) result.push_back(patch.interior);
  return result;
}

TEST(Patches, AreTheBoxesOrTheirHull) {
  EXPECT_EQ(interiors(0, 17), (Boxes{centred_box(16, 0, 17), centred_box(16)}));
  EXPECT_EQ(interiors(0, 16), (Boxes{{{-8, -8, 0}, {8, 24, 8}}}));
  EXPECT_EQ(interiors(8, 8), (Boxes{{{-8, -8, 0}, {16, 16, 8}}}));  // 7/9 full
  EXPECT_EQ(interiors(10, 10), (Boxes{centred_box(16, 10, 10), centred_box(16)}));
}

TEST(Patches, ThatJustTouchReachIntoEachOther) {
  EXPECT_EQ(interiors(6, 16), (Boxes{{{-2, 5, 0}, {14, 24, 8}}, {{-8, -8, 0}, {8, 11, 8}}}));
  EXPECT_EQ(interiors(-16, 16), (Boxes{{{-24, 5, 0}, {-5, 24, 8}}, {{-11, -8, 0}, {8, 11, 8}}}));
}

TEST(MovingBoxes, JumpTwoCellsOnceTheHoleIsOneAndAHalfAway) {
  MovingBoxes boxes = MovingBoxes::around({Point{0, 10.2, 0}, Point{0, -10.7, 0}}, 16, 1);
  EXPECT_TRUE(boxes.follow({Point{1.49, 10.2, 0}, Point{-1.5, -10.7, 0}}, 1));
  EXPECT_EQ(boxes.box, (std::array{centred_box(16, 0, 10), centred_box(16, -2, -11)}));
}

TEST(MovingBoxes, BothFollowTheFirstHoleWhenItIsNearBoth) {
  MovingBoxes boxes = MovingBoxes::around({Point{0, 1, 0}, Point{0, -1, 0}}, 16, 1);
  EXPECT_TRUE(boxes.follow({Point{0, 1, 0}, Point{0, -1, 0}}, 1));
  EXPECT_EQ(boxes.box[1], boxes.box[0]);
}

TEST(Patches, NeedOnlyTheBufferCellsThatAreReadOrNotRefilled) {
  const auto needed = [](const Box& interior) {
    const Box parent = centred_box(24);  // supplies ±18
    return needed_after_step({interior, grown(interior, kBuffer)}, {{parent, parent}});
  };
  EXPECT_EQ(needed(centred_box(16)), (Box{{-10, -10, 0}, {10, 10, 10}}));
  EXPECT_EQ(needed(centred_box(16, 1, 0)), (Box{{-10, -10, 0}, {12, 10, 10}}));
  EXPECT_EQ(needed(centred_box(16, 6, 0)), (Box{{-4, -14, 0}, {20, 14, 14}}));
}

TEST(Slabs, CoverThePatchesAndBalanceTheRanks) {
  const std::vector<Patch> patches{{{}, centred_box(60)}, {{}, centred_box(40, 70, 0)}};
  const int64_t total = patches[0].cells.volume() + patches[1].cells.volume();
  for (const int ranks : {1, 2, 3, 7, 64}) {
    std::vector<int64_t> load(ranks);
    int next_plane[2] = {};
    for (const Slab& slab : split(patches, ranks)) {
      EXPECT_EQ(std::exchange(next_plane[slab.patch], slab.cells.hi[2]), slab.cells.lo[2]);
      load.at(slab.rank) += slab.cells.volume();
    }
    EXPECT_EQ(next_plane[0], 30);
    EXPECT_EQ(next_plane[1], 20);
    for (const int64_t cells : load) EXPECT_LE(std::abs(cells - total / ranks), 60 * 60);
  }
}

// Of degree five along each axis, and with each field's symmetry.
Fields<double> quintic(const Point& p) {
  const auto [x, y, z] = p.x;
  Fields<double> u;
  for (int f = 0; f < kFields; ++f) {
    u[f] = (f + x - std::pow(x, 5)) * (1 + y * y + std::pow(y, 5)) * (1 - std::pow(z, 4)) *
           (kParity[f] > 0 ? 1 : z);
  }
  return u;
}

Fields<double> flat(const Point& /*x*/) { return {}; }

class Mesh : public OnWidth {
 protected:
  static void expect_quintic_on(const Level& level, const Boxes& cells) {
    for_each_cell(level.patches[0].cells, [&](int i, int j, int k) {
      const Box cell{{i, j, k}, {i + 1, j + 1, k + 1}};
      const bool filled =
          std::ranges::any_of(cells, [&](const Box& box) { return !(box & cell).empty(); });
      const Fields<double> expected = (filled ? quintic : flat)(centre_of(i, j, k, level.h));
      for (int f = 0; f < kFields; ++f) {
        ASSERT_NEAR(*level.cur[0].grid.at(i, j, k, f), expected[f], 1e-12)
            << "field " << f << " at " << i << ", " << j << ", " << k;
      }
    });
  }

  static constexpr Box kCoarse{{-22, -6, 0}, {22, 8, 7}};
  static constexpr Box kFine{{-35, -3, 0}, {36, 4, 3}};  // faces that halve coarse cells
};

TEST_P(Mesh, RestrictionIsExactForQuintics) {
  const Level coarse = level_of({kCoarse, kCoarse}, 0.04, flat);
  const Level fine = level_of({kFine, grown(kFine, kBuffer)}, 0.02, quintic);
  Transfers(workers).restrict_to(fine.patches, fine.cur, coarse.cur);
  expect_quintic_on(coarse, {{{-18, -2, 0}, {18, 2, 2}}});
}

TEST_P(Mesh, ProlongationIsExactForQuinticsAndStopsShortOfTheParentsFaces) {
  const Level coarse = level_of({kCoarse, kCoarse}, 0.04, quintic);
  const Level fine = level_of({kFine, grown(kFine, kBuffer)}, 0.02, flat);
  Transfers(workers).prolong(coarse.patches, coarse.cur, fine.cur,
                             {Boxes{fine.patches[0].cells} - kFine});
  expect_quintic_on(fine, Boxes{{{-38, -6, 0}, {38, 10, 8}}} - kFine);
}

// With B^x uniform and all else flat, ∂_t B = -η B and ∂_t β = ¾ B. The frozen layer's influence
// spreads three cells a stage.
TEST_P(Mesh, AStepIsTheClassicalRungeKuttaMethodInsideAFrozenLayer) {
  const Box patch = centred_box(28);
  Level level = level_of({patch, patch}, 1, [](const Point&) {
    Fields<double> u{};
    u.B(0) = 1e-3;
    return u;
  });
  level.number = 1;
  level.dt = 0.25;
  Stepper stepper(workers, {.dissipation = 0.15, .eta = 2, .chi_floor = 1e-5});
  ASSERT_TRUE(stepper.step(level, {patch}));
  const double z = -0.5, decay = 1 + z + z * z / 2 + z * z * z / 6 + z * z * z * z / 24;
  const Grid& grid = level.cur[0].grid;
  EXPECT_NEAR(*grid.at(0, 0, 0, kBetaField + 3), 1e-3 * decay, 1e-15);
  EXPECT_NEAR(*grid.at(0, 0, 0, kBetaField), 0.375e-3 * (1 - decay), 1e-15);
  EXPECT_EQ(*grid.at(13, 0, 0, kBetaField + 3), 1e-3);
  EXPECT_EQ(*grid.at(0, 0, 13, kBetaField + 3), 1e-3);
}

TILEWRIGHT_TEST_ON(test::kWidths, Mesh);

}  // namespace
}  // namespace tilewright::bbh
