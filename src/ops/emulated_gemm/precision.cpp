#include "ops/emulated_gemm/precision.h"

#include <array>
#include <atomic>
#include <cmath>
#include <limits>
#include <ranges>

#include "ops/emulated_gemm/cpu/fp64.h"
#include "ops/emulated_gemm/magnitudes.h"

namespace tilewright::emulation {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Covers the roundings of the bounds' own arithmetic, and terms of second order.
constexpr double kMargin = 1.001;

// Beyond this, FP64 is the faster way even with AMX.
constexpr int kMaxAutomaticModuli = 24;

// What even data of full precision needs. A product that is exact with no more needs no search.
constexpr int kUsualModuli = 15;

// The free bound serves if it keeps this much of k mu_i mu_j. It then wastes one modulus at most.
constexpr double kLeastSlack = 1.0 / 16;

// The most that E may be, as a fraction of |A| |B|. A blocked DGEMM's usual error stops growing
// with k, so this does too: it would otherwise admit 14 moduli, with twice DGEMM's error.
double tolerance(int64_t k) {
  return std::min(std::sqrt(static_cast<double>(k)) / 2, 16.0) * kUnitRoundoff;
}

Method crt(int moduli) { return {EmulationScheme::crt, moduli, false}; }

// A line's part in E. `reach` bounds the value of its leading digit.
struct Loss {
  double delta = 0, norm = 0, reach = 0;
};

class ErrorModel {
 public:
  ErrorModel(const Method& method, int64_t k) : method_(method), k_(static_cast<double>(k)) {
    if (method.scheme == EmulationScheme::crt) return;
    last_digit_ = std::pow(method.base(), -method.terms);
    // Each diagonal is about 256 times smaller than the one before. The first that is left out has
    // S - 1 pairs, and Horner's rule rounds the sum from the second on a few times.
    digits_ = kUnitRoundoff / 16;
    if (method.sums() == method.terms) digits_ += 1.01 * (method.terms - 1) * last_digit_;
  }

  Loss loss(const Operand& operand, const Line& line) const {
    if (line.is_zero()) return {};
    const double norm = static_cast<double>(line.sum) * two_to(-kMeasureBits);
    if (method_.scheme == EmulationScheme::classic) {
      const double reach = std::ldexp(operand.widest.largest, -line.exponent);
      return {reach * last_digit_, norm, reach};
    }
    const auto [shift, truncates] = scale_of(method_, operand, line);
    const int bits = shift + line.exponent;
    const double delta = line.lowest_bit + shift >= 0 ? 0 : two_to(-bits - (truncates ? 0 : 1));
    return {delta, norm, two_to(8 * method_.terms - 1 - bits)};
  }

  double error(const Loss& a, const Loss& b) const {
    return a.delta * b.norm + b.delta * a.norm +
           k_ * (a.delta * b.delta + digits_ * a.reach * b.reach);
  }

  // From the worst E / (|A| |B|). Moduli round once, and digits three times.
  double bound(double ratio) const {
    return kMargin * ratio + (method_.scheme == EmulationScheme::crt ? 1 : 3) * kUnitRoundoff;
  }

 private:
  Method method_;
  double k_;
  double last_digit_ = 0;
  double digits_ = 0;  // the error of joining digits, per product of leading ones
};

// The bound from means and deviations, for the worst line of A with the worst of B.
class FreeBound {
 public:
  explicit FreeBound(const Operands& operands)
      : operands_(operands), k_(static_cast<double>(operands.a.values.cols)) {
    const auto spread = [this](const Line& line) {  // sigma / mu
      const auto sum = static_cast<double>(line.sum);
      return std::sqrt(std::max(k_ * static_cast<double>(line.squares) / (sum * sum) - 1, 0.0));
    };
    // v was rounded up, by less than 1.
    const auto excess = [this](const Line& line) { return k_ / static_cast<double>(line.sum); };
    slack_ = 1 - worst(operands.a, spread) * worst(operands.b, spread) -
             (worst(operands.a, excess) + worst(operands.b, excess));
  }

  bool is_tight() const { return slack_ >= kLeastSlack; }

  // Of E / (|A| |B|).
  double ratio(const ErrorModel& model) const {
    const double error =
        model.error(worst_loss(model, operands_.a), worst_loss(model, operands_.b));
    if (error == 0) return 0;
    return is_tight() ? error * k_ / slack_ : kInfinity;
  }

 private:
  static double worst(const Operand& operand, const auto& of) {
    double most = 0;
    for (const Line& line : operand.lines) most = line.is_zero() ? most : std::max(most, of(line));
    return most;
  }

  // As if each line had norm 1.
  static Loss worst_loss(const ErrorModel& model, const Operand& operand) {
    Loss most;
    for (const Line& line : operand.lines) {
      if (line.is_zero()) continue;
      const auto [delta, norm, reach] = model.loss(operand, line);
      most = {std::max(most.delta, delta / norm), 1, std::max(most.reach, reach / norm)};
    }
    return most;
  }

  const Operands& operands_;
  double k_;
  double slack_;
};

// One block of C with its magnitudes.
struct Block {
  const Problem& problem;
  const Operands& operands;
  int64_t row, col;
  matrix::Strided<const double> magnitudes;

  // Whether test(i, j, E, G) holds for each entry that can have an error.
  bool all(const ErrorModel& model, const auto& test) const {
    std::array<Loss, kBlock> of_b;
    for (int j = 0; j < magnitudes.cols; ++j)
      of_b[j] = model.loss(operands.b, operands.b.lines[col + j]);
    for (int i = 0; i < magnitudes.rows; ++i) {
      const Loss of_a = model.loss(operands.a, operands.a.lines[row + i]);
      for (int j = 0; j < magnitudes.cols && of_a.norm != 0; ++j) {
        const double error = model.error(of_a, of_b[j]), g = magnitudes(i, j);
        if (of_b[j].norm == 0 || error == 0 || g == 0 || !problem.wants(row + i, col + j)) continue;
        if (!test(row + i, col + j, error, g)) return false;
      }
    }
    return true;
  }

  double faint() const { return 2 * kFaint * static_cast<double>(problem.k()); }

  bool is_served_by(int moduli) const {
    const double per_error = 1 / tolerance(problem.k());
    return all({crt(moduli), problem.k()}, [&](int64_t i, int64_t j, double error, double g) {
      const double needed = error * per_error + faint();
      // A close call must not be left to this level's order of summation.
      const bool close = std::abs(g - needed) <= kMagnitudeTolerance * g;
      return needed <= (close ? canonical_magnitude(operands, i, j) : g);
    });
  }

  double ratio(const ErrorModel& model) const {
    double most = 0;
    const bool bounded = all(model, [&](int64_t /*i*/, int64_t /*j*/, double error, double g) {
      const double least = g * (1 - kMagnitudeTolerance) - faint();
      most = std::max(most, error / least);
      return least > 0 && error < kInfinity;
    });
    return bounded ? most : kInfinity;
  }
};

template <class T>
void raise_to(std::atomic<T>& most, T value) {
  for (T seen = most; seen < value && !most.compare_exchange_weak(seen, value);) {
  }
}

// More moduli never serve a block worse, so the order in which blocks raise the count is
// immaterial.
Choice choose_by_block(const Problem& problem, const Operands& operands, const Context& context) {
  const int64_t across = ceil_div(problem.n(), kBlock);
  std::vector<std::uint8_t> fp64_blocks(ceil_div(problem.m(), kBlock) * across);
  std::atomic<int> most = 0;
  visit_magnitudes(problem, operands, context, [&](int64_t row, int64_t col, auto magnitudes) {
    const Block block{problem, operands, row, col, magnitudes};
    for (int moduli = std::max(most.load(), 1); moduli <= kMaxAutomaticModuli; ++moduli) {
      if (block.is_served_by(moduli)) return raise_to(most, moduli);
    }
    fp64_blocks[row / kBlock * across + col / kBlock] = 1;
  });
  const double bound = ErrorModel(crt(most), problem.k()).bound(tolerance(problem.k()));
  if (std::ranges::count(fp64_blocks, 1) == 0) return {crt(most), {}, bound};
  return {crt(most), std::move(fp64_blocks), std::max(bound, fp64_error_bound(problem.k()))};
}

}  // namespace

Choice choose_moduli(const Problem& problem, const Operands& operands, const Context& context) {
  const FreeBound free(operands);
  const int limit = free.is_tight() ? kMaxAutomaticModuli : kUsualModuli;
  const auto counts = std::views::iota(1, limit + 1);
  const auto least = std::ranges::partition_point(counts, [&](int moduli) {
    return free.ratio({crt(moduli), problem.k()}) > tolerance(problem.k());
  });
  if (least == counts.end()) return choose_by_block(problem, operands, context);
  const ErrorModel model(crt(*least), problem.k());
  return {crt(*least), {}, model.bound(free.ratio(model))};
}

double error_bound(const Problem& problem, const Operands& operands, const Method& method,
                   const Context& context) {
  const ErrorModel model(method, problem.k());
  if (const double ratio = FreeBound(operands).ratio(model); ratio < kInfinity)
    return model.bound(ratio);
  std::atomic<double> most = 0;
  visit_magnitudes(problem, operands, context, [&](int64_t row, int64_t col, auto magnitudes) {
    raise_to(most, Block{problem, operands, row, col, magnitudes}.ratio(model));
  });
  return model.bound(most);
}

}  // namespace tilewright::emulation
