// The baseline of `tilewright bench moe`: the W8A8 layer token by token, on one thread, left to the
// compiler at the architecture's baseline. It has one scale per matrix. Only the benchmark calls
// it, with shapes that it has already given to the real layer.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "bindings/arrays.h"

namespace tilewright::bindings {
namespace {

using Bytes = std::vector<std::int8_t>;

float quantize(std::span<const float> v, Bytes& q) {
  float largest = 0;
  for (const float value : v) largest = std::max(largest, std::fabs(value));
  const float scale = largest == 0 ? 1 : largest / 127;
  q.resize(v.size());
  for (size_t i = 0; i < v.size(); ++i) q[i] = static_cast<std::int8_t>(std::lrint(v[i] / scale));
  return scale;
}

struct Matrices {
  Matrices(Arrays& arrays, const char* weights_name, const char* scales_name)
      : weights(static_cast<const std::int8_t*>(arrays[weights_name].data)),
        scales(static_cast<const float*>(arrays[scales_name].data)) {}

  float dot(int64_t expert, int64_t rows, int64_t row, const Bytes& q, float scale) const {
    const std::int8_t* w = weights + (expert * rows + row) * std::ssize(q);
    return static_cast<float>(std::inner_product(q.begin(), q.end(), w, 0)) *
           (scale * scales[expert]);
  }

  const std::int8_t* weights;
  const float* scales;
};

struct Experts {
  void add(int expert, float weight, const Bytes& xq, float x_scale, std::span<float> y) {
    for (size_t i = 0; i < h.size(); ++i) {
      const float g = gate.dot(expert, std::ssize(h), i, xq, x_scale);
      h[i] = g / (1 + std::exp(-g)) * up.dot(expert, std::ssize(h), i, xq, x_scale);
    }
    const float h_scale = quantize(h, hq);
    for (size_t d = 0; d < y.size(); ++d)
      y[d] += weight * down.dot(expert, std::ssize(y), d, hq, h_scale);
  }

  Matrices gate, up, down;
  std::vector<float> h;
  Bytes hq = {};
};

void softmax(std::vector<float>& z) {
  const float top = std::ranges::max(z);
  float total = 0;
  for (float& value : z) total += value = std::exp(value - top);
  for (float& value : z) value /= total;
}

// With a bias: sigmoid scores, a shared expert and a residual. Without: softmax, and neither.
void plain_loop(const nb::dict& given, const nb::dict& options) {
  Arrays arrays(given);
  const Tensor x = arrays["x"];
  const int64_t dim = x.shape[1], hidden = arrays["w_gate"].shape[1];
  const auto top_k = nb::cast<int>(options["top_k"]);
  const auto* router = static_cast<const float*>(arrays["w_router"].data);
  const auto* bias = static_cast<const float*>(arrays.optional("bias").value_or(Tensor{}).data);
  auto* out = static_cast<float*>(arrays["y"].data);
  Experts routed{{arrays, "w_gate", "s_gate"},
                 {arrays, "w_up", "s_up"},
                 {arrays, "w_down", "s_down"},
                 std::vector<float>(hidden)};
  std::optional<Experts> shared;
  if (bias != nullptr) {
    shared = {{arrays, "sh_gate", "sh_s_gate"},
              {arrays, "sh_up", "sh_s_up"},
              {arrays, "sh_down", "sh_s_down"},
              routed.h};
  }
  std::vector<float> scores(arrays["w_router"].shape[0]);
  std::vector<int> order(scores.size());
  Bytes xq;
  for (int64_t n = 0; n < x.shape[0]; ++n) {
    const std::span token(static_cast<const float*>(x.data) + n * dim, dim);
    const std::span y(out + n * dim, dim);
    for (size_t e = 0; e < scores.size(); ++e) {
      const float z = std::inner_product(token.begin(), token.end(), router + e * dim, 0.0F);
      scores[e] = shared ? 1 / (1 + std::exp(-z)) : z;
    }
    if (!shared) softmax(scores);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + top_k, std::greater(),
                              [&](int e) { return scores[e] + (shared ? bias[e] : 0); });
    float total = 0;
    for (int k = 0; k < top_k; ++k) total += scores[order[k]];
    const float x_scale = quantize(token, xq);
    for (int64_t d = 0; d < dim; ++d) y[d] = shared ? token[d] : 0;
    if (shared) shared->add(0, 1, xq, x_scale, y);
    for (int k = 0; k < top_k; ++k) routed.add(order[k], scores[order[k]] / total, xq, x_scale, y);
  }
}

}  // namespace

void bind_moe_plain_loop(nb::module_& module) { module.def("moe_plain_loop", plain_loop); }

}  // namespace tilewright::bindings
