// The tile types, against plain loops.
#include "gpu/product.cuh"

namespace tilewright::test {
namespace {

template <class T>
class Tiles : public testing::Test {};
using Factors = testing::Types<BFloat16, Float16, float, std::int8_t>;
TYPED_TEST_SUITE(Tiles, Factors, );

TYPED_TEST(Tiles, MultiplyOnEitherSideOfEveryEdge) {
  for (const auto [m, n, k] : {std::array{1, 1, 1}, {63, 31, 63}, {64, 32, 64}, {65, 33, 193}}) {
    ProductCase<TypeParam> product(m, n, k);
    product.launch();
    EXPECT_TRUE(product.is_right()) << m << " x " << n << " x " << k;
  }
}

}  // namespace
}  // namespace tilewright::test
