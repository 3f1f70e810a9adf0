#include "ops/sampled_softmax/reference.h"

#include <algorithm>
#include <cmath>

namespace tilewright::sampled_softmax {
namespace {

constexpr double kMinLength = 1e-6;

double dot(const Array& a, int64_t i, const Array& b, int64_t j) {
  double sum = 0;
  for (int64_t e = 0; e < a.shape[1]; ++e) sum += a.real(i, e) * b.real(j, e);
  return sum;
}

double length(const Problem& problem, const Array& a, int64_t i) {
  return problem.options.normalize ? std::max(std::sqrt(dot(a, i, a, i)), kMinLength) : 1;
}

double score(const Problem& p, const Array& a, int64_t i, const Array& b, int64_t j) {
  return dot(a, i, b, j) / (length(p, a, i) * length(p, b, j) * p.options.temperature);
}

// Adds weight * d score / d a_i to row i of `gradient`.
void add_gradient(const Problem& p, const Array& a, int64_t i, const Array& b, int64_t j,
                  double weight, std::vector<double>& gradient) {
  const double own = length(p, a, i);
  const double direct = 1 / (own * length(p, b, j) * p.options.temperature);
  const double radial =
      p.options.normalize && own > kMinLength ? score(p, a, i, b, j) / (own * own) : 0;
  for (int e = 0; e < p.dim(); ++e) {
    gradient[i * p.dim() + e] += weight * (direct * b.real(j, e) - radial * a.real(i, e));
  }
}

}  // namespace

Reference reference(const Problem& p) {
  Reference result{0, std::vector<double>(p.positions() * p.dim()),
                   std::vector<double>(p.items() * p.dim())};
  const auto positions = static_cast<double>(p.positions());
  for (int64_t n = 0; n < p.positions(); ++n) {
    std::vector<int64_t> ids{p.positives.integer(n)};
    for (int64_t m = 0; m < p.negatives.shape[1]; ++m) {
      if (p.negatives.integer(n, m) != ids[0]) ids.push_back(p.negatives.integer(n, m));
    }
    const auto odds = [&](int64_t id) {
      return std::exp(score(p, p.h, n, p.table, id) - score(p, p.h, n, p.table, ids[0]));
    };
    double total = 0;
    for (const int64_t id : ids) total += odds(id);
    result.loss += std::log(total) / positions;
    for (const int64_t id : ids) {
      const double weight = (odds(id) / total - (id == ids[0] ? 1 : 0)) / positions;
      add_gradient(p, p.h, n, p.table, id, weight, result.dh);
      add_gradient(p, p.table, id, p.h, n, weight, result.dtable);
    }
  }
  return result;
}

}  // namespace tilewright::sampled_softmax
