#include "ops/attention/reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tilewright::attention {

std::vector<double> reference(const Array& q, const Array& k, const Array& v, double scale,
                              int window) {
  std::vector<double> out;
  for (int64_t t = 0; t < q.shape[0]; ++t) {
    const int64_t first = window > 0 ? std::max<int64_t>(t - window + 1, 0) : 0;
    for (int64_t head = 0; head < q.shape[1]; ++head) {
      const int64_t shared = head / (q.shape[1] / k.shape[1]);
      std::vector<double> weights(t + 1 - first);
      for (int64_t j = first; j <= t; ++j) {
        for (int64_t i = 0; i < q.shape[2]; ++i)
          weights[j - first] += scale * q.real(t, head, i) * k.real(j, shared, i);
      }
      const double largest = std::ranges::max(weights);
      for (double& weight : weights) weight = std::exp(weight - largest);
      const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (int64_t i = 0; i < v.shape[2]; ++i) {
        double& sum = out.emplace_back();
        for (int64_t j = first; j <= t; ++j)
          sum += weights[j - first] / total * v.real(j, shared, i);
      }
    }
  }
  return out;
}

}  // namespace tilewright::attention
