#include "bbh/diagnostics/harmonics.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace tilewright::bbh {

using std::numbers::pi;

std::vector<Latitude> northern_latitudes(int n) {
  constexpr int kNewtonSteps = 6;  // the first guess has two digits, and each step doubles them
  const int degree = 2 * n;
  std::vector<Latitude> latitudes;
  for (int root = 0; root < n; ++root) {
    double x = std::cos(pi * (root + 0.75) / (degree + 0.5)), slope = 0;
    for (int step = 0; step < kNewtonSteps; ++step) {
      double P = 1, before = 0;
      for (int l = 1; l <= degree; ++l) {
        before = std::exchange(P, ((2 * l - 1) * x * P - (l - 1) * before) / l);
      }
      slope = degree * (x * P - before) / (x * x - 1);
      x -= P / slope;
    }
    latitudes.push_back({x, 2 / ((1 - x * x) * slope * slope)});
  }
  return latitudes;
}

double spin_weighted_harmonic(int l, int m, double cosine) {
  const auto factorial = [](int n) { return std::tgamma(n + 1); };
  const double c = std::sqrt((1 + cosine) / 2), s = std::sqrt((1 - cosine) / 2);  // of θ / 2
  double total = 0;
  for (int t = std::max(0, m - 2); t <= std::min(l + m, l - 2); ++t) {
    total += (t % 2 == 0 ? 1 : -1) * std::pow(c, 2 * l + m - 2 - 2 * t) *
             std::pow(s, 2 * t + 2 - m) /
             (factorial(l + m - t) * factorial(l - 2 - t) * factorial(t) * factorial(t + 2 - m));
  }
  return total * std::sqrt((2 * l + 1) / (4 * pi) * factorial(l + m) * factorial(l - m) *
                           factorial(l + 2) * factorial(l - 2));
}

}  // namespace tilewright::bbh
