#include "core/overlap.h"

#include <map>

#include "core/check.h"
#include "support/buffer.h"

namespace tilewright {
namespace {

Array draw(std::mt19937& random, const std::byte* middle) {
  const auto size = [&] {
    return test::uniform(random, 0, 20) == 0 ? 0 : test::uniform(random, 1, 4);
  };
  const auto stride = [&] { return test::uniform(random, -20, 20); };
  const DType dtype = random() % 2 == 0 ? DType::f32 : DType::f16;
  return {middle + stride() * size_of(dtype),
          dtype,
          {size(), size(), size()},
          {stride(), stride(), stride()}};
}

// How many elements hold each byte.
std::map<const std::byte*, int> bytes_of(const Array& array) {
  std::map<const std::byte*, int> uses;
  const int64_t rows = array.shape[1], columns = array.shape[2];
  for (int64_t i = 0; i < array.shape[0] * rows * columns; ++i) {
    const std::byte* element = array.at(i / columns / rows, i / columns % rows, i % columns);
    for (int byte = 0; byte < size_of(array.dtype); ++byte) ++uses[element + byte];
  }
  return uses;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  std::mt19937 random(4);
  const std::vector<std::byte> memory(2000);
  for (int trial = 0; trial < 1000; ++trial) {
    const Array a = draw(random, &memory[1000]), b = draw(random, &memory[1000]);
    const auto in_b = bytes_of(b);
    bool shared = false, repeated = false;
    for (const auto& [byte, uses] : bytes_of(a)) {
      shared |= in_b.contains(byte);
      repeated |= uses > 1;
    }
    ASSERT_EQ(overlap(a, b), shared) << a.shape << a.strides << b.shape << b.strides;
    ASSERT_TRUE(!repeated || folds_onto_itself(a)) << a.shape << a.strides;
  }
}

TEST(Overlap, AxesOfOneElementDoNotCount) {
  const std::vector<std::byte> memory(100);
  const Array a{memory.data(), DType::f16, {3, 1, 4}, {4, 0, 1}};
  EXPECT_FALSE(folds_onto_itself(a));
  EXPECT_TRUE(coincide(a, {a.data, DType::bf16, a.shape, {4, 4, 1}}));
  EXPECT_FALSE(coincide(a, {a.data, DType::f32, a.shape, a.strides}));
  EXPECT_FALSE(coincide(a, {a.data, a.dtype, a.shape, {5, 0, 1}}));
}

}  // namespace
}  // namespace tilewright
