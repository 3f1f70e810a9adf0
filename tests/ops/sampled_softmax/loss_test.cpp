#include "ops/sampled_softmax/reference.h"
#include "support/buffer.h"
#include "support/levels.h"

namespace tilewright::sampled_softmax {
namespace {

using test::Buffer;

struct Sizes {
  int64_t positions, items, dim, negatives;
};

struct LossCase {
  LossCase(Sizes sizes, DType dtype)
      : h(Buffer::normal(random, dtype, {sizes.positions, sizes.dim}, 1, 1)),
        table(Buffer::normal(random, dtype, {sizes.items, sizes.dim}, 0.5, 2)),
        positives(DType::i64, {sizes.positions}),
        negatives(DType::i32, {sizes.positions, sizes.negatives}, 1) {
    for (Buffer* ids : {&positives, &negatives}) {
      for (int64_t i = 0; i < ids->size(); ++i)
        ids->set(i, static_cast<double>(random() % sizes.items));
    }
  }

  // The loss, dh and dtable.
  std::array<Buffer, 3> run(const Context& context) const {
    const DType dtype = h.array().dtype;
    std::array<Buffer, 3> out{{{DType::f32, {}}, {dtype, h.shape(), 3}, {dtype, table.shape()}}};
    Buffer saved(DType::f32, {h.shape()[0], 1 + negatives.shape()[1] + h.shape()[1]});
    const SampledSoftmaxInputs inputs{h, table, positives, negatives};
    sampled_softmax_loss(inputs, {out[0].tensor(), saved.tensor()}, options, context);
    sampled_softmax_loss_backward({inputs, saved}, {out[1].tensor(), out[2].tensor()}, options,
                                  context);
    return out;
  }

  std::mt19937 random{6};
  Buffer h, table, positives, negatives;
  SampledSoftmaxOptions options{0.1};
};

class SampledSoftmax : public test::OnLevel {
 protected:
  static void check(Sizes sizes) {
    for (const DType dtype : test::kFloatTypes) {
      SCOPED_TRACE(testing::Message() << name(dtype) << ", E = " << sizes.dim);
      LossCase call(sizes, dtype);
      if (dtype == DType::bf16) call.options = {3.0, false};
      const auto got = call.run(context(3));
      const Reference expected =
          reference({call.h.array(), call.table.array(), call.positives.array(),
                     call.negatives.array(), call.options});
      EXPECT_TRUE(is_close(got[0], std::array{expected.loss}, 2e-6));
      EXPECT_TRUE(is_close(got[1], expected.dh, test::tolerance(dtype)));
      EXPECT_TRUE(is_close(got[2], expected.dtable, test::tolerance(dtype)));
      EXPECT_TRUE(got == call.run(context(1)));
    }
  }
};

TEST_P(SampledSoftmax, SizesEitherSideOfEachEdge) {
  check({0, 5, 4, 3});
  check({4, 5, 3, 0});
  check({5, 3, 15, 15});  // a third of the negatives are the positive
  check({5, 40, 16, 16});
  check({3, 40, 65, 33});
}

TEST_P(SampledSoftmax, LargeEnoughForSeveralChunksAndSlabs) { check({600, 5000, 20, 9}); }

TEST_P(SampledSoftmax, NamesAnIdOutsideTheTable) {
  LossCase call({4, 9, 3, 5}, DType::f32);
  call.negatives.set(13, 9);
  EXPECT_TRUE(test::is_refused([&] { call.run(context()); }, "negatives[2, 3] must be in [0, 9)"));
  call.positives.set(1, -1);
  EXPECT_TRUE(test::is_refused([&] { call.run(context()); }, "positives[1] must be in [0, 9)"));
}

TILEWRIGHT_TEST_ON(test::kWidths, SampledSoftmax);

}  // namespace
}  // namespace tilewright::sampled_softmax
