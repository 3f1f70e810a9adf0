#include "ops/moe/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "ops/int4_linear/reference.h"

namespace tilewright::moe {
namespace {

using Vector = std::vector<double>;

double sigmoid(double z) { return 1 / (1 + std::exp(-z)); }

double dot(const Vector& v, const Array& a, auto... row) {
  double sum = 0;
  for (size_t i = 0; i < v.size(); ++i) sum += v[i] * a.real(row..., i);
  return sum;
}

// The `count` best indices. Lowers `margin` to the least gap that decided them.
std::vector<int> best_of(const Vector& values, int64_t count, double& margin) {
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int i) { return values[i]; });
  for (int64_t i = 1; i <= count && i < std::ssize(order); ++i) {
    margin = std::min(margin, values[order[i - 1]] - values[order[i]]);
  }
  order.resize(count);
  return order;
}

Vector scores_of(const Problem& p, const Vector& x) {
  Vector s(p.routed.count());
  for (size_t e = 0; e < s.size(); ++e) s[e] = dot(x, *p.router, e);
  const double top = std::ranges::max(s);
  double total = 0;
  for (const double z : s) total += std::exp(z - top);
  for (double& z : s)
    z = p.options.scoring == Scoring::sigmoid ? sigmoid(z) : std::exp(z - top) / total;
  return s;
}

std::vector<int> choose(const Problem& p, Vector c, double& margin) {
  for (size_t e = 0; p.bias && e < c.size(); ++e) c[e] += p.bias->real(e);
  if (p.options.n_group > 1) {
    const int64_t size = std::ssize(c) / p.options.n_group;
    Vector groups;
    for (auto first = c.begin(); first != c.end(); first += size) {
      Vector group(first, first + size);
      std::ranges::sort(group, std::greater());
      groups.push_back(group[0] + group[1]);
    }
    const auto kept = best_of(groups, p.options.topk_group, margin);
    for (int64_t e = 0; e < std::ssize(c); ++e) {
      if (std::ranges::count(kept, e / size) == 0) c[e] = -HUGE_VAL;
    }
  }
  return best_of(c, p.options.top_k, margin);
}

// Rounds to int8 steps, and returns their size.
double quantize(std::span<double> v) {
  double largest = 0;
  for (const double value : v) largest = std::max(largest, std::fabs(value));
  const double scale = largest == 0 ? 1 : largest / 127;
  for (double& value : v) value = std::nearbyint(value / scale);
  return scale;
}

Vector project_int4(const Problem& p, const Projection& projection, int expert, Vector v) {
  const int inputs = static_cast<int>(v.size()), group = group_size(p.options, inputs);
  for (int k = 0; p.options.precision == Precision::a8 && k < inputs;) {
    const int size = std::min({matrix::kMaxBlockInputs, group - k % group, inputs - k});
    const double scale = quantize({&v[k], static_cast<size_t>(size)});
    for (const int end = k + size; k < end; ++k) v[k] *= scale;
  }
  const auto [codes, scales, zeros] = projection.int4(expert);
  return linear::reference({codes, inputs, group, scales, zeros, {}, {}}, v);
}

Vector project(const Problem& p, const Projection& projection, int expert, Vector v) {
  if (p.is_int4()) return project_int4(p, projection, expert, v);
  const double scale = projection.scales ? quantize(v) : 1;
  Vector out(projection.weights.shape[1]);
  for (int64_t o = 0; o < std::ssize(out); ++o) {
    out[o] = dot(v, projection.weights, expert, o) * scale;
    if (const auto& scales = projection.scales)
      out[o] *= scales->real(expert, o % scales->shape[1]);
  }
  return out;
}

void add_expert(const Problem& p, const ExpertSet& set, int expert, double weight, const Vector& x,
                Vector& y) {
  Vector h = project(p, set.gate, expert, x);
  const Vector up = project(p, set.up, expert, x);
  for (size_t i = 0; i < h.size(); ++i) {
    const double v = h[i], inner = std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v);
    h[i] = up[i] * v *
           (p.options.activation == Activation::silu ? sigmoid(v) : (1 + std::tanh(inner)) / 2);
  }
  const Vector out = project(p, set.down, expert, h);
  for (size_t d = 0; d < y.size(); ++d) y[d] += weight * out[d];
}

}  // namespace

Reference reference(const Problem& p, const Array& tokens) {
  Reference result;
  for (int64_t n = 0; n < tokens.shape[0]; ++n) {
    Vector x(p.dim());
    for (int d = 0; d < p.dim(); ++d) x[d] = tokens.real(n, d);
    const Vector scores = scores_of(p, x);
    const auto chosen = choose(p, scores, result.margins.emplace_back(HUGE_VAL));
    double total = 1e-20;
    for (const int e : chosen) total += scores[e];

    Vector y = p.options.residual ? x : Vector(p.dim());
    if (p.shared)
      add_expert(p, *p.shared, 0, p.shared_gate ? sigmoid(dot(x, *p.shared_gate)) : 1, x, y);
    for (const int e : chosen) {
      const double weight =
          scores[e] / (p.options.norm_topk_prob ? total : 1) * p.options.routed_scaling_factor;
      add_expert(p, p.routed, e, weight, x, y);
      result.ids.push_back(e);
      result.weights.push_back(weight);
    }
    result.y.insert(result.y.end(), y.begin(), y.end());
  }
  return result;
}

}  // namespace tilewright::moe
