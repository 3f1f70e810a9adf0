// The counters on patterns whose costs are known, and then the tile types by the counters.
#include "gpu/emulated.h"
#include "gpu/product.cuh"

namespace tilewright::test {
namespace {

using emulator::Counts, emulator::Profile;
using gpu::kWarp, gpu::lane_index, gpu::load, gpu::store;

Profile count(const std::function<void()>& thread, int blocks = 1) {
  return emulator::profile([&] { emulate({blocks, kWarp, 32 << 10}, thread); });
}

TEST(Counters, SectorsAreDistinctWithinARequest) {
  const auto memory = on_device<float>(1024);
  const auto sectors = [&](int first, int stride) {
    return count([&] { load(memory.get() + first + stride * lane_index()); }).total().sectors_read;
  };
  EXPECT_EQ(sectors(0, 0), 1);
  EXPECT_EQ(sectors(0, 1), 4);
  EXPECT_EQ(sectors(1, 1), 5);
  EXPECT_EQ(sectors(0, 2), 8);
  EXPECT_EQ(sectors(0, 32), 32);
}

TEST(Counters, EachBlockFetchesASectorOnce) {
  const auto memory = on_device<float>(128);
  const auto halves = [&] {
    for (int i = 0; i < 2; ++i) load(memory.get() + 2 * lane_index() + i);
    if (lane_index() < 8) store(memory.get() + 64 + 4 * lane_index(), gpu::Vec<float, 4>{});
  };
  const Counts counts = count(halves, 3).total();
  EXPECT_EQ(counts.sectors_read, 3 * 16);
  EXPECT_EQ(counts.sectors_fetched, 3 * 8);
  EXPECT_EQ(counts.sectors_written, 3 * 4);
  EXPECT_EQ(counts.global_bytes(), 3 * 20 * 32);
}

template <int Words>
std::pair<int, int> wavefronts_and_conflicts(int stride) {
  const Counts counts =
      count([&] { load<Words>(&gpu::shared_as<float>() + stride * lane_index()); }).total();
  return {counts.wavefronts, counts.bank_conflicts};
}

TEST(Counters, ConflictsAreThePassesBeyondTheFewest) {
  EXPECT_EQ(wavefronts_and_conflicts<1>(0), std::pair(1, 0));
  EXPECT_EQ(wavefronts_and_conflicts<1>(1), std::pair(1, 0));
  EXPECT_EQ(wavefronts_and_conflicts<1>(2), std::pair(2, 1));
  EXPECT_EQ(wavefronts_and_conflicts<1>(32), std::pair(32, 31));
  EXPECT_EQ(wavefronts_and_conflicts<1>(33), std::pair(1, 0));
  EXPECT_EQ(wavefronts_and_conflicts<2>(2), std::pair(2, 0));
  EXPECT_EQ(wavefronts_and_conflicts<2>(4), std::pair(4, 2));
  EXPECT_EQ(wavefronts_and_conflicts<4>(4), std::pair(4, 0));
  EXPECT_EQ(wavefronts_and_conflicts<4>(32), std::pair(32, 28));
  const auto bytes = [] { load(&gpu::shared_as<char>() + lane_index()); };
  EXPECT_EQ(count(bytes).total().wavefronts, 1);
}

TEST(Counters, MatricesConflictUnlessTheirRowsAreSpread) {
  const auto conflicts = [](int pitch) {
    const auto thread = [&] {
      uint32_t matrices[4];
      gpu::load_matrices<false>(matrices, gpu::shared_memory() + pitch * lane_index());
    };
    return count(thread).total().bank_conflicts;
  };
  EXPECT_EQ(conflicts(128), 4 * 7);
  EXPECT_EQ(conflicts(64), 4 * 3);
  EXPECT_EQ(conflicts(144), 0);
}

TEST(Counters, AreChargedToTheKernelsLines) {
  const int line = __LINE__ + 3;
  const Profile profile = count([] {
    auto* shared = &gpu::shared_as<float>();
    load(shared + lane_index());
    load(shared + 4 * lane_index());
  });
  EXPECT_EQ(profile.in("counters_test.cpp:" + std::to_string(line)).bank_conflicts, 0);
  EXPECT_EQ(profile.in("counters_test.cpp:" + std::to_string(line + 1)).bank_conflicts, 3);
  EXPECT_TRUE(faults([&] { profile.in("kernel.cuh"); }, "nothing was counted"));
  EXPECT_NE(testing::PrintToString(profile).find("counters_test.cpp:"), std::string::npos);
}

template <class T>
class TileCosts : public testing::Test {};
using FactorWidths = testing::Types<BFloat16, float, std::int8_t>;
TYPED_TEST_SUITE(TileCosts, FactorWidths, );

TYPED_TEST(TileCosts, AProductMovesWhatItsTilingRequires) {
  using P = Product<TypeParam>;
  constexpr int kM = 128, kN = 96, kK = 256, kBlocks = kM / P::kRows * (kN / P::kColumns);
  ProductCase<TypeParam> product(kM, kN, kK);
  const Profile profile = emulator::profile([&] { product.launch(); });
  const Counts counts = profile.total();
  EXPECT_TRUE(product.is_right());
  EXPECT_EQ(profile.launches, 1);
  EXPECT_EQ(counts.bank_conflicts, 0) << profile;
  EXPECT_EQ(counts.global_bytes(),
            kBlocks * (P::kRows + P::kColumns) * kK * sizeof(TypeParam) + kM * kN * 4);
  EXPECT_EQ(counts.mmas, kM / 16 * (kN / 8) * (kK * sizeof(TypeParam) / 32));
  EXPECT_EQ(counts.barriers, kBlocks * (2 * kK / P::kDepth + 1));
}

// Loading a tile, taking fragments from it both ways round, storing sums and writing it out.
template <class T, int Columns>
Profile use_tile() {
  const auto memory = on_device<T>(32 * Columns);
  return count([&] {
    auto& tile = gpu::shared_as<gpu::SharedTile<T, 32, Columns>>();
    tile.template load_async<kWarp>(memory.get(), Columns, 32);
    gpu::commit_copies();
    gpu::wait_copies();
    gpu::sync_warp();
    gpu::load_operand<32, Columns>(tile.view());
    gpu::load_operand<Columns, 32>(tile.transposed());
    gpu::sync_warp();
    gpu::store_tile(tile.view(), gpu::Accumulator<float, 32, Columns>());
    gpu::sync_warp();
    tile.template write<kWarp>(memory.get(), Columns, 32);
  });
}

TEST(TileCosts, NoWidthHasABankConflict) {
  for (const Profile& profile :
       {use_tile<Float16, 16>(), use_tile<Float16, 32>(), use_tile<Float16, 48>(),
        use_tile<Float16, 64>(), use_tile<Float16, 96>(), use_tile<Float16, 128>(),
        use_tile<float, 16>(), use_tile<float, 48>(), use_tile<float, 32>(),
        use_tile<float, 64>()}) {
    EXPECT_GT(profile.total().wavefronts, 0);
    EXPECT_EQ(profile.total().bank_conflicts, 0) << profile;
  }
}

}  // namespace
}  // namespace tilewright::test
