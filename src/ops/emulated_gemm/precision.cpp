#include "ops/emulated_gemm/precision.h"

#include <array>
#include <atomic>

#include "ops/emulated_gemm/error_model.h"
#include "ops/emulated_gemm/fall_back.h"
#include "ops/emulated_gemm/magnitudes.h"

namespace tilewright::emulation {
namespace {

Method crt(int moduli) { return {EmulationScheme::crt, moduli, false}; }

auto worst(const Operand& operand, const auto& of) {
  decltype(of(Line{})) most;
  for (const Line& line : operand.lines) most = worse(most, of(line));
  return most;
}

double slack_of(const Operands& operands) {
  const auto k = static_cast<double>(operands.a.values.cols);
  const auto of = [k](const Line& line) { return unevenness(line, k); };
  return slack_of(worst(operands.a, of), worst(operands.b, of));
}

double free_ratio(const ErrorModel& model, const Operands& operands, double slack) {
  const auto loss = [&](const Operand& x) {
    return worst(x, [&](const Line& line) { return model.relative_loss(line, x.widest); });
  };
  return model.free_ratio(loss(operands.a), loss(operands.b), slack);
}

// One block of C with its magnitudes.
struct Block {
  const Problem& problem;
  const Operands& operands;
  int64_t row, col;
  matrix::Strided<const double> magnitudes;

  // Whether test(i, j, the loss of row i, that of column j, G) holds for each wanted entry.
  bool all(const ErrorModel& model, const auto& test) const {
    const auto& [a, b] = operands;
    std::array<Loss, kBlock> of_b;
    for (int j = 0; j < magnitudes.cols; ++j) of_b[j] = model.loss(b.lines[col + j], b.widest);
    for (int i = 0; i < magnitudes.rows; ++i) {
      const Loss of_a = model.loss(a.lines[row + i], a.widest);
      for (int j = 0; j < magnitudes.cols; ++j) {
        if (!problem.wants(row + i, col + j)) continue;
        if (!test(row + i, col + j, of_a, of_b[j], magnitudes(i, j))) return false;
      }
    }
    return true;
  }

  bool is_served_by(int moduli) const {
    const ErrorModel model(crt(moduli), problem.k());
    return all(model, [&](int64_t i, int64_t j, const Loss& a, const Loss& b, double g) {
      return model.serves(a, b, g, [&] { return canonical_magnitude(operands, i, j); });
    });
  }

  double ratio(const ErrorModel& model) const {
    double most = 0;
    all(model, [&](int64_t /*i*/, int64_t /*j*/, const Loss& a, const Loss& b, double g) {
      most = std::max(most, model.ratio(a, b, g));
      return most < kUnbounded;
    });
    return most;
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
  const ErrorModel model(crt(most), problem.k());
  const double bound = model.bound(model.tolerance());
  if (std::ranges::count(fp64_blocks, 1) == 0) return {crt(most), {}, bound};
  return {crt(most), std::move(fp64_blocks), std::max(bound, fp64_error_bound(problem.k()))};
}

}  // namespace

Choice choose_moduli(const Problem& problem, const Operands& operands, const Context& context) {
  const double slack = slack_of(operands);
  const int fewest = fewest_free_moduli(slack, [&](int moduli) {
    const ErrorModel model(crt(moduli), problem.k());
    return free_ratio(model, operands, slack) <= model.tolerance();
  });
  if (fewest == 0) return choose_by_block(problem, operands, context);
  const ErrorModel model(crt(fewest), problem.k());
  return {crt(fewest), {}, model.bound(free_ratio(model, operands, slack))};
}

double error_bound(const Problem& problem, const Operands& operands, const Method& method,
                   const Context& context) {
  const ErrorModel model(method, problem.k());
  if (const double ratio = free_ratio(model, operands, slack_of(operands)); ratio < kUnbounded)
    return model.bound(ratio);
  std::atomic<double> most = 0;
  visit_magnitudes(problem, operands, context, [&](int64_t row, int64_t col, auto magnitudes) {
    raise_to(most, Block{problem, operands, row, col, magnitudes}.ratio(model));
  });
  return model.bound(most);
}

}  // namespace tilewright::emulation
