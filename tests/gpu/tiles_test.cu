// The tile types, against plain loops. Small integers make every type exact.
#include <algorithm>

#include "gpu/product.cuh"
#include "gpu/run.cuh"

namespace tilewright::test {
namespace {

using gpu::kWarp, gpu::load, gpu::SharedTile, gpu::store;

template <class T>
class Tiles : public testing::Test {};
using TileFactors = testing::Types<BFloat16, Float16, float, std::int8_t>;
TYPED_TEST_SUITE(Tiles, TileFactors, );

TYPED_TEST(Tiles, MultiplyOnEitherSideOfEveryEdge) {
  for (const auto [m, n, k] : {std::array{1, 1, 1}, {63, 31, 63}, {64, 32, 64}, {65, 33, 193}}) {
    ProductCase<TypeParam> product(m, n, k);
    product.launch();
    EXPECT_TRUE(product.is_right()) << m << " x " << n << " x " << k;
  }
}

// Square matrices, row by row.
constexpr int kSide = 32;
using Matrix = std::vector<float>;

Matrix random_matrix(int seed) {
  std::mt19937 random(seed);
  Matrix matrix(kSide * kSide);
  for (float& x : matrix) x = uniform(random, -2, 2);
  return matrix;
}

Matrix transposed(const Matrix& a) {
  Matrix result(a.size());
  for (int i = 0; i < kSide * kSide; ++i) result[i] = a[i % kSide * kSide + i / kSide];
  return result;
}

Matrix times(const Matrix& a, const Matrix& b) {
  Matrix result(a.size());
  for (int i = 0; i < kSide * kSide; ++i) {
    for (int k = 0; k < kSide; ++k)
      result[i] += a[i / kSide * kSide + k] * b[k * kSide + i % kSide];
  }
  return result;
}

template <class T>
struct Pair {
  SharedTile<T, kSide, kSide> a, b;

  TILEWRIGHT_DEVICE void fill(const float* from_a, const float* from_b) {
    const auto elements_of = [](const float* from) {
      return [=](int row, int column) { return gpu::narrow<T>(load(from + row * kSide + column)); };
    };
    a.template fill<kWarp>(elements_of(from_a), kSide);
    b.template fill<kWarp>(elements_of(from_b), kSide);
    gpu::sync_warp();
  }
};

template <int Columns>
TILEWRIGHT_DEVICE void write(float* to, gpu::Accumulator<float, kSide, Columns>& sums) {
  sums.for_each(
      [&](float sum, gpu::Cell cell) { store(to + cell.row * kSide + cell.column, sum); });
}

// In 24 columns and 8, which take the instructions for two matrices.
template <class T>
__global__ void multiply_transposes(const float* a, const float* b, float* c) {
  auto& tiles = gpu::shared_as<Pair<T>>();
  tiles.fill(a, b);
  gpu::Accumulator<float, kSide, 24> left;
  gpu::multiply<kSide>(left, tiles.a.transposed(), tiles.b.transposed());
  write(c, left);
  gpu::Accumulator<float, kSide, 8> right;
  gpu::multiply<kSide>(right, gpu::load_operand<kSide, kSide>(tiles.a.transposed()),
                       gpu::load_operand<8, kSide, gpu::Side::b>(tiles.b.transposed().from(24, 0)));
  write(c + 24, right);
}

TEST(Tiles, MultiplyTransposedViewsAndOperands) {
  const Matrix a = random_matrix(1), b = random_matrix(2);
  for (const auto kernel : {multiply_transposes<BFloat16>, multiply_transposes<float>}) {
    Matrix c(a.size());
    run(kernel, {1, kWarp, sizeof(Pair<float>)}, a, b, c);
    EXPECT_EQ(c, times(transposed(a), b));
  }
}

// S = A B^T, then S B + S^T A and the greatest of each row of S, without leaving the registers.
__global__ void chain_products(const float* a, const float* b, float* c, float* greatest) {
  auto& tiles = gpu::shared_as<Pair<Float16>>();
  tiles.fill(a, b);
  gpu::Accumulator<float, kSide, kSide> scores, sums;
  gpu::multiply<kSide>(scores, tiles.a.view(), tiles.b.view());
  const auto rounded = gpu::as_operand<Float16>(scores);
  gpu::multiply<kSide>(sums, rounded, tiles.b.transposed());
  gpu::multiply<kSide>(sums, gpu::transpose(rounded), tiles.a.transposed());
  write(c, sums);
#pragma unroll
  for (int slot = 0; slot < kSide / 8; ++slot) {
    store(greatest + 8 * slot + gpu::lane_index() / 4,
          scores.reduce_row(slot, [](float x, float y) { return greater(x, y); }));
  }
}

TEST(Tiles, SumsBecomeFactors) {
  const Matrix a = random_matrix(3), b = random_matrix(4), scores = times(a, transposed(b));
  Matrix c(a.size()), greatest(kSide), expected = times(scores, b);
  run(chain_products, {1, kWarp, sizeof(Pair<Float16>)}, a, b, c, greatest);
  std::ranges::transform(expected, times(transposed(scores), a), expected.begin(), std::plus());
  EXPECT_EQ(c, expected);
  for (int row = 0; row < kSide; ++row) {
    EXPECT_EQ(greatest[row], std::ranges::max(std::span(scores).subspan(row * kSide, kSide)));
  }
}

// Rows of five chunks, which no number of warps takes whole.
constexpr int kOddColumns = 20, kGatheredRows = 13, kGatheredColumns = 18;
using OddTile = SharedTile<float, 16, kOddColumns>;

__global__ void gather_odd_rows(const float* from, float* to) {
  auto& tile = gpu::shared_as<OddTile>();
  tile.gather_async<2 * kWarp>([&](int row) { return from + (2 * row + 1) * kSide; }, kGatheredRows,
                               kGatheredColumns);
  gpu::commit_copies();
  gpu::wait_copies();
  gpu::sync_block();
  tile.write<2 * kWarp>(to, kOddColumns, 16);
}

TEST(Tiles, GatherRowsAndFillTheRestWithZeros) {
  const Matrix from = random_matrix(5);
  Matrix to(16 * kOddColumns, NAN);
  run(gather_odd_rows, {1, 2 * kWarp, sizeof(OddTile)}, from, to);
  for (int i = 0; i < std::ssize(to); ++i) {
    const int row = i / kOddColumns, column = i % kOddColumns;
    const bool inside = row < kGatheredRows && column < kGatheredColumns;
    EXPECT_EQ(to[i], inside ? from[(2 * row + 1) * kSide + column] : 0) << row << ", " << column;
  }
}

}  // namespace
}  // namespace tilewright::test
