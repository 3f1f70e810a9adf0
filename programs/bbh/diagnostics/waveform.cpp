#include "bbh/diagnostics/waveform.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace tilewright::bbh {
namespace {

using std::numbers::pi;

// Sooner, the overtones have not died away. Later, the wave sinks into the grid's noise.
constexpr double kFitStart = 10, kFitEnd = 35;

// The discrete Fourier transform with e^(sign 2πi jk / n), for n a power of two.
Series transformed(const Series& x, int sign) {
  const size_t half = x.size() / 2;
  if (half == 0) return x;
  Series even(half), odd(half), result(x.size());
  for (size_t j = 0; j < half; ++j) {
    even[j] = x[2 * j];
    odd[j] = x[2 * j + 1];
  }
  even = transformed(even, sign);
  odd = transformed(odd, sign);
  for (size_t k = 0; k < half; ++k) {
    const auto turned = std::polar(1.0, sign * pi * k / half) * odd[k];
    result[k] = even[k] + turned;
    result[k + half] = even[k] - turned;
  }
  return result;
}

}  // namespace

Series integrate_twice(const Series& psi4, double dt, double cutoff) {
  // As many zeros again keep the end from wrapping round into the start.
  const size_t n = std::bit_ceil(2 * psi4.size());
  Series series = psi4;
  series.resize(n);
  series = transformed(series, -1);
  for (size_t k = 0; k < n; ++k) {
    const double omega = std::max(2 * pi * std::min(k, n - k) / (n * dt), cutoff);
    series[k] /= -omega * omega * n;
  }
  series = transformed(series, 1);
  series.resize(psi4.size());
  return series;
}

std::optional<Ringdown> fit_ringdown(const Series& psi4, double dt, double mass) {
  const auto size = [](const auto& z) { return std::abs(z); };
  const int64_t peak = std::ranges::max_element(psi4, {}, size) - psi4.begin();
  const int64_t first = peak + std::lround(kFitStart * mass / dt);
  const int64_t last = peak + std::lround(kFitEnd * mass / dt);
  if (last >= std::ssize(psi4) || last == first) return std::nullopt;

  // The complex logarithm holds both lines. Adding up its steps unwraps the phase.
  std::complex<double> logarithm = 0, moment = 0;
  double variance = 0;
  for (int64_t n = first; n <= last; ++n) {
    if (n > first) logarithm += std::log(psi4[n] / psi4[n - 1]);
    const double t = (n - (first + last) / 2.0) * dt;
    moment += t * logarithm;
    variance += t * t;
  }
  const std::complex<double> slope = moment / variance;
  if (!(slope.real() < 0)) return std::nullopt;
  return Ringdown{peak * dt, std::abs(slope.imag()), -1 / slope.real()};
}

}  // namespace tilewright::bbh
