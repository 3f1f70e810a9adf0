// How large a method's error can be. CUDA kernels share this file, and all compile it without
// contraction, so that every device chooses the same number of moduli.
//
// Divide each line by its 2^exponent, and let delta bound what its values lose on becoming
// integers. Before the last rounding, entry (i, j) is then off by at most
//
//   E = delta_i |y_j|_1 + delta_j |y_i|_1 + k delta_i delta_j.
//
// That is compared with a lower bound of |A| |B|. For even data one comes free, from the lines'
// means mu and deviations sigma: the sum of |y_i| |y_j| is at least k (mu_i mu_j - sigma_i
// sigma_j).
//
// Other data costs one more product: G, of the magnitudes |y| truncated to bf16. Those that are not
// 0 are first raised to kFaint. So G = 0 exactly where all of an entry's products are 0, nothing
// underflows, and |A| |B| >= G - 2 k kFaint.
#pragma once

#include <limits>

#include "ops/emulated_gemm/line.h"

namespace tilewright::emulation {

inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// Beyond this, FP64 is the faster way even with AMX.
inline constexpr int kMaxAutomaticModuli = 24;

// What even data of full precision needs. A product that is exact with no more needs no search.
inline constexpr int kUsualModuli = 15;

// The free bound serves if it keeps this much of k mu_i mu_j. It then wastes one modulus at most.
inline constexpr double kLeastSlack = 1.0 / 16;

inline constexpr double kFaint = 0x1p-60;

// Devices sum G in different orders, kMagnitudeDepth terms at a time in f32. That loses 2^-13, or
// 2^-12 where sums are truncated, so each is within kMagnitudeTolerance of the canonical G: the sum
// in f64 and in the order of k.
inline constexpr int kMagnitudeDepth = 2048;
inline constexpr double kMagnitudeTolerance = 0x1p-11;

// `unit` is 2^-exponent.
constexpr double magnitude(double x, const Power& unit) {
  constexpr uint64_t kBf16Bits = ~uint64_t{0} << 45;
  const double y = greater(unit.times(x < 0 ? -x : x), kFaint);
  return x == 0 ? 0 : std::bit_cast<double>(std::bit_cast<uint64_t>(y) & kBf16Bits);
}

constexpr uint16_t magnitude_bits(double x, const Power& unit) {
  return std::bit_cast<uint32_t>(static_cast<float>(magnitude(x, unit))) >> 16;
}

// A line's part in E. `reach` bounds the value of its leading digit.
struct Loss {
  double delta = 0, norm = 0, reach = 0;
};

// What a line takes from the free bound.
struct Unevenness {
  double spread = 0;  // sigma / mu
  double excess = 0;  // since v was rounded up, by less than 1
};

TILEWRIGHT_HOST_DEVICE Unevenness unevenness(const Line& line, double k) {
  if (line.is_zero()) return {};
  const auto sum = static_cast<double>(line.sum);
  return {std::sqrt(greater(k * static_cast<double>(line.squares) / (sum * sum) - 1, 0.0)),
          k / sum};
}

// The free bound takes the worst line of A with the worst of B, member by member.
constexpr Unevenness worse(const Unevenness& x, const Unevenness& y) {
  return {greater(x.spread, y.spread), greater(x.excess, y.excess)};
}

constexpr Loss worse(const Loss& x, const Loss& y) {
  return {greater(x.delta, y.delta), greater(x.norm, y.norm), greater(x.reach, y.reach)};
}

// The share of k mu_i mu_j that the free bound keeps.
constexpr double slack_of(const Unevenness& a, const Unevenness& b) {
  return 1 - a.spread * b.spread - (a.excess + b.excess);
}

class ErrorModel {
 public:
  ErrorModel() = default;
  ErrorModel(const Method& method, int64_t k)
      : scaler_(method),
        k_(static_cast<double>(k)),
        // A blocked DGEMM's usual error stops growing with k, so this does too: it would otherwise
        // admit 14 moduli, with twice DGEMM's error.
        tolerance_(lesser(std::sqrt(k_) / 2, 16.0) * kUnitRoundoff) {
    if (method.scheme == EmulationScheme::crt) return;
    last_digit_ = std::pow(method.base(), -method.terms);
    // Each diagonal is about 256 times smaller than the one before. The first that is left out has
    // S - 1 pairs, and Horner's rule rounds the sum from the second on a few times.
    digits_ = kUnitRoundoff / 16;
    if (method.sums() == method.terms) digits_ += 1.01 * (method.terms - 1) * last_digit_;
  }

  constexpr const Scaler& scaler() const { return scaler_; }

  // The most that automatic precision lets E be, as a fraction of |A| |B|.
  constexpr double tolerance() const { return tolerance_; }

  TILEWRIGHT_HOST_DEVICE Loss loss(const Line& line, const Line& widest) const {
    if (line.is_zero()) return {};
    const double norm = static_cast<double>(line.sum) * two_to(-kMeasureBits);
    if (scaler_.method().scheme == EmulationScheme::classic) {
      const double reach = std::ldexp(widest.largest, -line.exponent);
      return {reach * last_digit_, norm, reach};
    }
    const Scale scale = scaler_.of(line, widest);
    const int bits = scale.shift + line.exponent;
    const bool exact = line.lowest_bit + scale.shift >= 0;
    return {exact ? 0 : two_to(-bits - (scale.truncates ? 0 : 1)), norm,
            two_to(8 * scaler_.method().terms - 1 - bits)};
  }

  // As if the line had norm 1.
  TILEWRIGHT_HOST_DEVICE Loss relative_loss(const Line& line, const Line& widest) const {
    const Loss whole = loss(line, widest);
    return line.is_zero() ? whole : Loss{whole.delta / whole.norm, 1, whole.reach / whole.norm};
  }

  constexpr double error(const Loss& a, const Loss& b) const {
    return a.delta * b.norm + b.delta * a.norm +
           k_ * (a.delta * b.delta + digits_ * a.reach * b.reach);
  }

  // The free bound of E / (|A| |B|), from each operand's worst relative loss.
  constexpr double free_ratio(const Loss& a, const Loss& b, double slack) const {
    if (error(a, b) == 0) return 0;
    return slack >= kLeastSlack ? error(a, b) * k_ / slack : kUnbounded;
  }

  // One entry's bound of E / (|A| |B|), from its G.
  constexpr double ratio(const Loss& a, const Loss& b, double g) const {
    if (is_exact(a, b, g)) return 0;
    const double least = g * (1 - kMagnitudeTolerance) - 2 * kFaint * k_;
    return least > 0 && error(a, b) < kUnbounded ? error(a, b) / least : kUnbounded;
  }

  // Whether that entry is within the tolerance. A close call must not be left to this device's
  // order of summation, so it asks for canonical().
  template <class Canonical>
  constexpr bool serves(const Loss& a, const Loss& b, double g, Canonical canonical) const {
    if (is_exact(a, b, g)) return true;
    const double needed = error(a, b) * (1 / tolerance_) + 2 * kFaint * k_;
    const bool close = greater(g - needed, needed - g) <= kMagnitudeTolerance * g;
    return needed <= (close ? canonical() : g);
  }

  // Of the whole error, from the worst E / (|A| |B|). Moduli round once, and digits three times.
  double bound(double ratio) const {
    constexpr double kMargin = 1.001;  // for the bounds' own roundings, and terms of second order
    const int roundings = scaler_.method().scheme == EmulationScheme::crt ? 1 : 3;
    return kMargin * ratio + roundings * kUnitRoundoff;
  }

 private:
  constexpr bool is_exact(const Loss& a, const Loss& b, double g) const {
    return a.norm == 0 || b.norm == 0 || g == 0 || error(a, b) == 0;
  }

  Scaler scaler_;
  double k_ = 0, tolerance_ = 0;
  double last_digit_ = 0;
  double digits_ = 0;  // the error of joining digits, per product of leading ones
};

// The fewest moduli for which the free bound suffices, or 0 if G must decide. More never do worse.
template <class Suffice>
constexpr int fewest_free_moduli(double slack, Suffice suffice) {
  const int most = slack >= kLeastSlack ? kMaxAutomaticModuli : kUsualModuli;
  int too_few = 0, enough = most + 1;
  while (enough - too_few > 1) {
    const int middle = (too_few + enough) / 2;
    (suffice(middle) ? enough : too_few) = middle;
  }
  return enough <= most ? enough : 0;
}

}  // namespace tilewright::emulation
