// The instruction models: that they agree with the hardware where there is some, and that they
// fault where it would.
#include "support/models/instructions.h"

#include "core/dispatch.h"
#include "matrix/kernel.h"
#include "matrix/product.h"
#include "support/levels.h"

namespace tilewright::matrix {
namespace {

#if defined(__x86_64__)

class Bf16Instructions : public test::OnLevel {};

TEST_P(Bf16Instructions, GiveTheModelsBits) {
  constexpr int kSide = 16, kWords = 32;
  const bool tiles = GetParam() == Isa::amx;
  // Not through Kernel, which passes over vdpbf16ps where it is slow.
  using Bf16 = ProductsOf<DType::bf16, DType::bf16>;
  const Products& products = tiles ? table<Bf16, Isa::amx>() : table<Bf16, Isa::avx512_bf16>();
  std::mt19937 random(4);
  test::Buffer a = test::Buffer::normal(random, DType::bf16, {kSide, 2 * kWords}, 100);
  test::Buffer b = test::Buffer::normal(random, DType::bf16, {kWords, 2 * products.panel_cols});
  for (int k = 0; k < 2 * kWords; ++k) a.set(k, 1e-39);  // a row of subnormals, which count as 0
  const auto* a_words = static_cast<const uint32_t*>(a.tensor().data);
  const auto* b_words = static_cast<const uint32_t*>(b.tensor().data);

  std::array<std::array<float, kSide>, kSide> c{};
  if (tiles) products.enter();
  products.multiply({kSide, kSide, 2 * kWords},
                    {static_cast<std::byte*>(a.tensor().data), 4 * kWords},
                    {static_cast<std::byte*>(b.tensor().data), 0}, {&c[0][0], kSide}, false);
  if (tiles) products.leave();

  for (int n = 0; n < kSide; ++n) {
    std::array<uint32_t, kWords> column{};
    for (int k = 0; k < kWords; ++k) column[k] = b_words[k * products.panel_cols + n];
    for (int m = 0; m < kSide; ++m) {
      const uint32_t* row = a_words + m * kWords;
      float sum = 0;
      for (int k = 0; k < kWords; k += tiles ? kSide : 1) {
        sum = tiles ? model::dot_bf16_tile(sum, row + k, &column[k], kSide)
                    : model::dot_bf16_pairs(sum, row[k], column[k]);
      }
      ASSERT_EQ(c[m][n], sum) << m << ", " << n;
    }
  }
}

TILEWRIGHT_TEST_ON((std::array{Isa::avx512_bf16, Isa::amx}), Bf16Instructions);

#endif

TEST(TileModelDeathTest, FaultsWhereTheHardwareWould) {
  model::TileUnit unit;
  EXPECT_DEATH(unit.zero(0), "unconfigured tile");
  unit.configure(simd::kFullTiles);
  EXPECT_DEATH(unit.dot_bf16(0, 1, 1), "not distinct");
  simd::TileConfig config = simd::kFullTiles;
  config.rows[2] = 8;
  unit.configure(config);
  EXPECT_DEATH(unit.dot_bf16(0, 1, 2), "shapes do not match");
  config.rows[2] = 17;
  EXPECT_DEATH(unit.configure(config), "bad tile shape");
  unit.release();
  EXPECT_DEATH(unit.zero(0), "unconfigured tile");
}

}  // namespace
}  // namespace tilewright::matrix
