#include "ops/moe/case.h"

#include <cmath>

namespace tilewright::test {

MoeCase::MoeCase(const MoeSizes& sizes, DType dtype) : options{sizes.top_k} {
  const auto add = [&](const std::string& matrix, const std::string& scale, const Dims& shape,
                       const Dims& scale_shape) {
    const double size = 1 / std::sqrt(shape[shape.size() - 1]);
    Buffer& values = tensors[matrix] = Buffer::normal(random, dtype, shape, size, 1);
    if (dtype != DType::i8) return;
    for (int64_t i = 0; i < values.size(); ++i) values.set(i, uniform(random, -128, 127));
    tensors[scale] = Buffer::normal(random, DType::f32, scale_shape, size / 64);
  };
  const auto [d, h, e, top_k, hs] = sizes;
  tensors["w_router"] = Buffer::normal(random, DType::f32, {e, d}, 1 / std::sqrt(d), 2);
  add("w_gate", "s_gate", {e, h, d}, {e, h});
  add("w_up", "s_up", {e, h, d}, {e});
  add("w_down", "s_down", {e, d, h}, {e, d});
  if (hs == 0) return;
  add("sh_gate", "sh_s_gate", {hs, d}, {hs});
  add("sh_up", "sh_s_up", {hs, d}, {1});
  add("sh_down", "sh_s_down", {d, hs}, {d});
}

MoeWeights MoeCase::weights() const {
  const auto at = [&](const char* name) {
    return tensors.contains(name) ? std::optional<ConstTensor>(tensors.at(name)) : std::nullopt;
  };
  return {at("w_router"), *at("w_gate"),   *at("w_up"),   *at("w_down"),   at("bias"),
          at("s_gate"),   at("s_up"),      at("s_down"),  at("sh_gate"),   at("sh_up"),
          at("sh_down"),  at("sh_s_gate"), at("sh_s_up"), at("sh_s_down"), at("sh_gate_vec"),
          at("z_gate"),   at("z_up"),      at("z_down")};
}

Buffer MoeCase::tokens(int64_t count, DType dtype) {
  return Buffer::normal(random, dtype, {count, tensors["w_down"].shape()[1]}, 1, 3);
}

Buffer forward(const MoE& layer, const Buffer& x, const Context& context) {
  Buffer y(x.array().dtype, x.shape(), 1);
  layer.forward(x, y.tensor(), context);
  return y;
}

Routing route(const MoE& layer, const Buffer& x, int64_t top_k, const Context& context) {
  Routing routing{{DType::i32, {x.shape()[0], top_k}, 1}, {DType::f32, {x.shape()[0], top_k}}};
  layer.route(x, routing.ids.tensor(), routing.weights.tensor(), context);
  return routing;
}

testing::AssertionResult is_near(const Buffer& y, const moe::Reference& expected, double limit) {
  const int64_t dim = y.shape()[1];
  double all_errors = 0, all_squares = 1e-12;
  for (int64_t n = 0; n < y.shape()[0]; ++n) {
    if (!expected.margins.empty() && expected.margins[n] < 1e-5) continue;
    double errors = 0, squares = 0;
    for (int64_t i = n * dim; i < (n + 1) * dim; ++i) {
      errors += std::pow(y[i] - expected.y[i], 2);
      squares += std::pow(expected.y[i], 2);
    }
    const double error = std::sqrt(errors / (squares + 1e-12));
    if (!(error <= 2e-2))
      return testing::AssertionFailure() << "token " << n << " is off by " << error;
    all_errors += errors;
    all_squares += squares;
  }
  const double error = std::sqrt(all_errors / all_squares);
  return testing::AssertionResult(error <= limit) << "the error is " << error;
}

}  // namespace tilewright::test
