#include "ops/rmsnorm/case.h"

namespace tilewright::test {
namespace {

TEST_P(RmsNorm, BackwardEveryVariantAndMixOfTypes) {
  for (const DType dtype : kFloatTypes) {
    check_backward(NormCase::draw({3, 21}, dtype, false, {}));
    for (const DType other : kFloatTypes) {
      check_backward(NormCase::draw({3, 21}, dtype, true, other));
      check_backward(NormCase::draw({3, 21}, dtype, false, dtype, other));
    }
  }
}

// Of a vector, of a part of dweight's sum, and of a task of its columns.
TEST_P(RmsNorm, BackwardSizesEitherSideOfEachEdge) {
  for (const Dims& shape : std::initializer_list<Dims>{
           {0, 5}, {7}, {5, 1}, {32, 15}, {33, 16}, {5, 13, 17}, {2, 257}}) {
    check_backward(NormCase::draw(shape, DType::f32, true, DType::f32));
    check_backward(NormCase::draw(shape, DType::f32, false, DType::f32, DType::f32));
  }
}

TEST_P(RmsNorm, BackwardLargeEnoughForThreadsAndLongerParts) {
  check_backward(NormCase::draw({8300, 14}, DType::f32, true, DType::f32));
}

}  // namespace
}  // namespace tilewright::test
