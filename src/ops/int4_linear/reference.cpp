#include "ops/int4_linear/reference.h"

#include <numeric>

namespace tilewright::linear {
namespace {

double weight(const Problem& p, int n, int k) {
  if (p.matrix.dtype != DType::i32) return p.matrix.real(n, k) * (p.scales ? p.scales->real(n) : 1);
  const int64_t group = p.groups ? p.groups->integer(k) : k / p.group_size;
  const int64_t code = p.matrix.integer(n, k / 8) >> k % 8 * 4 & 15;
  const int64_t zero = p.zeros ? p.zeros->integer(n, group) : 8;
  return p.scales->real(n, group) * static_cast<double>(code - zero);
}

}  // namespace

std::vector<double> reference(const Problem& p, std::span<const double> x) {
  const int64_t rows = std::ssize(x) / p.inputs;
  std::vector<double> y(rows * p.outputs()), weights(p.inputs);
  for (int n = 0; n < p.outputs(); ++n) {
    for (int k = 0; k < p.inputs; ++k) weights[k] = weight(p, n, k);
    for (int64_t m = 0; m < rows; ++m) {
      y[m * p.outputs() + n] = std::inner_product(weights.begin(), weights.end(), &x[m * p.inputs],
                                                  p.bias ? p.bias->real(n) : 0);
    }
  }
  return y;
}

}  // namespace tilewright::linear
