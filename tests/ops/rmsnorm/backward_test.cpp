#include "core/check.h"
#include "ops/rmsnorm/case.h"
#include "ops/rmsnorm/reference.h"
#include "support/levels.h"

namespace tilewright {
namespace {

using test::Buffer;
using test::NormCase;

struct BackwardCase {
  explicit BackwardCase(NormCase call) : forward(std::move(call)) {
    std::mt19937 random(8);
    dy = Buffer::normal(random, forward.x.array().dtype, forward.x.shape(), 1, 5);
    if (forward.residual) dsum = Buffer::normal(random, dy.array().dtype, dy.shape());
    forward.options = {0.01, 1};
  }

  // dx, dweight and dgate: those whose inputs exist, and whose bits are set in `wanted`.
  std::array<std::optional<Buffer>, 3> run(const Context& context, int wanted = 0b111) const {
    const std::array<std::optional<Buffer>, 3> inputs{forward.x, forward.weight, forward.gate};
    std::array<std::optional<Buffer>, 3> out;
    std::array<std::optional<Tensor>, 3> views;
    for (int i = 0; i < 3; ++i) {
      if (!inputs[i] || (wanted >> i & 1) == 0) continue;
      views[i] = out[i].emplace(inputs[i]->array().dtype, inputs[i]->shape(), i).tensor();
    }
    rmsnorm_backward({forward.inputs(), dy, dsum}, {views[0], views[1], views[2]}, forward.options,
                     context);
    return out;
  }

  NormCase forward;
  Buffer dy;
  std::optional<Buffer> dsum;
};

class RmsNormBackward : public test::OnLevel {
 protected:
  static void check(const NormCase& forward) {
    SCOPED_TRACE(testing::Message() << name(forward.x.array().dtype) << ' ' << forward.x.shape());
    const BackwardCase call(forward);
    const auto got = call.run(context(3));
    const auto [dx, dweight, dgate] =
        norm::reference_backward(call.forward.problem(), call.dy.array(),
                                 call.dsum ? std::optional(call.dsum->array()) : std::nullopt);
    const std::array expected{dx, dweight, dgate};
    for (int i = 0; i < 3; ++i) {
      if (!got[i]) continue;
      EXPECT_TRUE(is_close(*got[i], expected[i], test::tolerance(got[i]->array().dtype))) << i;
      EXPECT_TRUE(got[i] == call.run(context(1), 1 << i)[i]) << i;
    }
  }
};

TEST_P(RmsNormBackward, EveryVariantAndMixOfTypes) {
  for (const DType dtype : test::kFloatTypes) {
    check(NormCase::draw({3, 21}, dtype, false, {}));
    for (const DType other : test::kFloatTypes) {
      check(NormCase::draw({3, 21}, dtype, true, other));
      check(NormCase::draw({3, 21}, dtype, false, dtype, other));
    }
  }
}

// Of a vector, of a part of dweight's sum, and of a task of its columns.
TEST_P(RmsNormBackward, SizesEitherSideOfEachEdge) {
  for (const Dims& shape : std::initializer_list<Dims>{
           {0, 5}, {7}, {5, 1}, {32, 15}, {33, 16}, {5, 13, 17}, {2, 257}}) {
    check(NormCase::draw(shape, DType::f32, true, DType::f32));
    check(NormCase::draw(shape, DType::f32, false, DType::f32, DType::f32));
  }
}

TEST_P(RmsNormBackward, LargeEnoughForThreadsAndLongerParts) {
  check(NormCase::draw({8300, 14}, DType::f32, true, DType::f32));
}

TILEWRIGHT_TEST_ON(test::kNormLevels, RmsNormBackward);

}  // namespace
}  // namespace tilewright
