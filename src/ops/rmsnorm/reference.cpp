#include "ops/rmsnorm/reference.h"

#include <cmath>
#include <functional>
#include <numeric>

namespace tilewright::norm {
namespace {

int64_t elements(const Array& array) {
  return std::accumulate(array.shape.begin(), array.shape.end(), int64_t{1}, std::multiplies());
}

// By position in row-major order.
double element(const Array& array, int64_t index) {
  int64_t offset = 0;
  for (int axis = array.shape.size() - 1; axis >= 0; index /= array.shape[axis--]) {
    offset += index % array.shape[axis] * array.strides[axis];
  }
  return read_real(array.data, array.dtype, offset);
}

double rounded(double value, DType dtype) {
  double stored = 0;
  write_real(&stored, dtype, 0, value);
  return read_real(&stored, dtype, 0);
}

double sigmoid(double z) { return 1 / (1 + std::exp(-z)); }

double sum_at(const Problem& p, int64_t i) {
  return element(p.x, i) + (p.residual ? element(*p.residual, i) : 0);
}

double factor_at(const Problem& p, int h) {
  return p.weight ? p.options.weight_offset + p.weight->real(h) : 1;
}

double silu_at(const Problem& p, int64_t i) {
  return p.gate ? element(*p.gate, i) * sigmoid(element(*p.gate, i)) : 1;
}

double inverse_rms(const Problem& p, const auto& value_at) {
  double squares = 0;
  for (int h = 0; h < p.width(); ++h) squares += value_at(h) * value_at(h);
  return 1 / std::sqrt(squares / p.width() + p.options.eps);
}

}  // namespace

Reference reference(const Problem& p) {
  const bool llama = p.options.rounding == RmsNormRounding::llama;
  const auto step = [&](double value) { return llama ? rounded(value, p.x.dtype) : value; };
  const bool narrow_product = p.gate && p.weight && p.weight->dtype == p.x.dtype;
  Reference result;
  for (int64_t row = 0; row < elements(p.x); row += p.width()) {
    const auto sum = [&](int h) { return step(sum_at(p, row + h)); };
    const double r = inverse_rms(p, sum);
    for (int h = 0; h < p.width(); ++h) {
      const double product = step(sum(h) * r) * factor_at(p, h);
      result.y.push_back((narrow_product ? step(product) : product) * silu_at(p, row + h));
      result.residual_out.push_back(sum_at(p, row + h));
    }
  }
  return result;
}

ReferenceGradients reference_backward(const Problem& p, const Array& dy,
                                      const std::optional<Array>& dresidual_out) {
  ReferenceGradients result{{}, std::vector<double>(p.width()), {}};
  for (int64_t row = 0; row < elements(p.x); row += p.width()) {
    const double r = inverse_rms(p, [&](int h) { return sum_at(p, row + h); });
    const auto unit = [&](int h) { return sum_at(p, row + h) * r; };
    const auto by_unit = [&](int h) {
      return element(dy, row + h) * factor_at(p, h) * silu_at(p, row + h);
    };
    double along = 0;
    for (int h = 0; h < p.width(); ++h) along += by_unit(h) * unit(h) / p.width();
    for (int h = 0; h < p.width(); ++h) {
      const int64_t i = row + h;
      result.dx.push_back(r * (by_unit(h) - unit(h) * along) +
                          (dresidual_out ? element(*dresidual_out, i) : 0));
      result.dweight[h] += element(dy, i) * unit(h) * silu_at(p, i);
      if (!p.gate) continue;
      const double z = element(*p.gate, i);
      const double slope = sigmoid(z) * (1 + z * sigmoid(-z));
      result.dgate.push_back(element(dy, i) * unit(h) * factor_at(p, h) * slope);
    }
  }
  return result;
}

}  // namespace tilewright::norm
