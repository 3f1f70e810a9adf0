#include <cmath>

#include "ops/rmsnorm/case.h"

namespace tilewright {
namespace {

using test::Buffer;

// A good call, with every tensor cut from one buffer, for each test to spoil.
class RmsNormErrors : public testing::Test {
 protected:
  Tensor at(int64_t first, const Dims& shape = {4, 8}, const Dims& strides = {}) {
    return view(static_cast<float*>(memory.tensor().data) + first, shape, strides);
  }

  void expect_refused(const std::function<void()>& call, std::string_view text) {
    const Buffer before = memory;
    EXPECT_TRUE(test::is_refused(call, text));
    EXPECT_TRUE(memory == before) << text;
  }

  // Gives `field` a bad value for one call.
  template <class T>
  void refuse(T& field, const std::type_identity_t<T>& value, std::string_view text) {
    const T good = std::exchange(field, value);
    expect_refused([&] { rmsnorm(in, out, options); }, text);
    field = good;
  }

  std::mt19937 random{3};
  Buffer memory = Buffer::normal(random, DType::f32, {800});
  RmsNormInputs in{at(0), at(100), at(200, {8})};
  RmsNormOutputs out{at(400), at(500)};
  RmsNormOptions options;
};

TEST_F(RmsNormErrors, ShapesAndTypes) {
  refuse(in.x, at(0, {}), "x must have shape [..., H]");
  refuse(in.x, at(0, {4, 0}), "with H in [1,");
  refuse(in.x, at(0, {-4, 8}), "x must have no negative size");
  refuse(in.x, at(0, {4, 8}, {16, 2}), "x must have stride 1");
  refuse(in.x.dtype, DType::i32, "add_rmsnorm: x must be float32 or bfloat16 or float16");
  refuse(in.residual, at(100, {8}), "residual must have shape [4, 8], got [8]");
  refuse(in.residual->dtype, DType::f16, "residual must be float32, got float16");
  refuse(in.weight, at(200, {7}), "weight must have shape [H = 8], got [7]");
  refuse(in.gate, at(300), "residual and gate must not both be given");
  refuse(out.y, at(400, {4, 7}), "y must have shape [4, 8]");
  refuse(out.residual_out->dtype, DType::bf16, "residual_out must be float32");
  refuse(out.residual_out, {}, "must be given together");
  refuse(in.residual, {}, "must be given together");
}

TEST_F(RmsNormErrors, Options) {
  for (const double eps : {-1e-6, double{NAN}, 1e39})
    refuse(options.eps, eps, "eps must be finite");
  refuse(options.weight_offset, NAN, "weight_offset must be finite");
  refuse(options.rounding, RmsNormRounding{2}, "rounding must be fused or llama");
}

TEST_F(RmsNormErrors, Overlaps) {
  refuse(out.y, at(8), "y must be x itself or not overlap it");
  refuse(out.y, at(0, {4, 8}, {9, 1}), "y must be x itself");
  refuse(out.y, at(131), "y must be residual itself");
  refuse(out.y, at(200), "y must not overlap weight");
  refuse(out.y, at(400, {4, 8}, {7, 1}), "y is written, so its rows must not overlap");
  refuse(out.y, at(400, {4, 8}, {0, 1}), "must not be broadcast");
  refuse(out.residual_out, at(1), "residual_out must be x itself");
  refuse(out.residual_out, at(101), "residual_out must be residual itself");
  refuse(out.residual_out, at(207), "residual_out must not overlap weight");
  refuse(out.residual_out, at(400), "residual_out must not overlap y");
}

TEST_F(RmsNormErrors, Gate) {
  in = {.x = in.x, .gate = at(300)};
  out.residual_out.reset();
  refuse(in.gate, at(300, {3, 8}), "rmsnorm: gate must have shape [4, 8]");
  refuse(out.y, at(269), "y must be gate itself");
}

TEST_F(RmsNormErrors, Gradients) {
  in = {.x = in.x, .weight = in.weight, .gate = at(300)};
  const auto refuse_backward = [&](const Tensor& dy, const RmsNormGradients& d, const char* text) {
    expect_refused([&] { rmsnorm_backward({in, dy}, d); }, text);
  };
  refuse_backward(at(400, {8}), {at(500)}, "dy must have shape [4, 8]");
  refuse_backward(at(400), {at(400)}, "dx must not overlap dy");
  refuse_backward(at(400), {at(500), at(600, {9})}, "dweight must have shape [8]");
  refuse_backward(at(400), {at(500), {}, at(510)}, "dgate must not overlap dx");
  in.gate.reset();
  refuse_backward(at(400), {at(500), {}, at(600)}, "dgate must be absent");
}

}  // namespace
}  // namespace tilewright
