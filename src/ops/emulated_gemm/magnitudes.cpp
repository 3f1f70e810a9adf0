#include "ops/emulated_gemm/magnitudes.h"

#include "core/parallel.h"
#include "matrix/gemm.h"
#include "ops/emulated_gemm/error_model.h"
#include "simd/standard_arithmetic.h"

namespace tilewright::emulation {
namespace {

// G is made in cubes of this side, which take 64 MiB.
constexpr int64_t kSide = kMagnitudeDepth;

// A value takes about as long in these scalar loops as this many flops.
constexpr double kFlopsPerValue = 256;

// Runs body(i) for each i in [0, count), where each covers `values` values.
void for_each(const Context& context, int64_t count, int64_t values, const auto& body) {
  TaskQueue tasks(count);
  parallel(threads_for(context, kFlopsPerValue * static_cast<double>(count * values)),
           [&](Team /*team*/) {
             const simd::StandardArithmetic arithmetic;
             tasks.drain(body);
           });
}

// Part of an operand's magnitudes, kept in the orientation that the operand has.
class Magnitudes {
 public:
  explicit Magnitudes(const Operand& operand)
      : operand_(operand),
        along_k_(runs_along_k(operand.values)),
        values_(std::min(kSide, operand.values.rows) * std::min(kSide, operand.values.cols)) {}

  // `form` is that of the factor if its rows are lines.
  matrix::Factor load(int64_t first, int64_t count, int64_t start, int64_t length,
                      matrix::Form form, const Context& context) {
    std::vector<Power> units;
    units.reserve(count);
    for (int64_t i = 0; i < count; ++i) units.emplace_back(-operand_.lines[first + i].exponent);
    const Lines lines = operand_.values.block(first, start, count, length);
    const Lines from = along_k_ ? lines : lines.transposed();
    for_each(context, from.rows, from.cols, [&](int64_t row) {
      for (int64_t col = 0; col < from.cols; ++col) {
        // A line that is not finite spoils only its own entries, which nobody looks at.
        values_[row * from.cols + col].bits =
            magnitude_bits(from(row, col), units[along_k_ ? row : col]);
      }
    });
    const bool plain = along_k_ == (form == matrix::Form::plain);
    return {view(values_.data(), {from.rows, from.cols}),
            plain ? matrix::Form::plain : matrix::Form::transposed};
  }

 private:
  const Operand& operand_;
  bool along_k_;
  std::vector<BFloat16> values_;
};

}  // namespace

void visit_magnitudes(const Problem& problem, const Operands& operands, const Context& context,
                      const MagnitudeVisitor& visit) {
  Magnitudes a(operands.a), b(operands.b);
  std::vector<float> part(std::min(kSide, problem.m()) * std::min(kSide, problem.n()));
  std::vector<double> sums(part.size());
  const auto run_tile = [&](int64_t row, int64_t col, int64_t rows, int64_t cols) {
    for (int64_t start = 0; start < problem.k(); start += kSide) {
      const int64_t length = std::min(kSide, problem.k() - start);
      matrix::gemm(a.load(row, rows, start, length, matrix::Form::plain, context),
                   b.load(col, cols, start, length, matrix::Form::transposed, context),
                   view(part.data(), {rows, cols}), context);
      for_each(context, rows, cols, [&](int64_t i) {
        for (int64_t at = i * cols; at < (i + 1) * cols; ++at)
          sums[at] = (start > 0 ? sums[at] : 0) + part[at];
      });
    }
    const matrix::Strided<const double> tile{sums.data(), rows, cols, cols, 1};
    const int64_t across = ceil_div(cols, kBlock);
    for_each(context, ceil_div(rows, kBlock) * across, kBlock * kBlock, [&](int64_t block) {
      const int64_t i = block / across * kBlock, j = block % across * kBlock;
      if (!problem.wants(row + i, col + j, kBlock, kBlock)) return;
      visit(row + i, col + j, tile.block(i, j, lesser(rows - i, kBlock), lesser(cols - j, kBlock)));
    });
  };
  for (int64_t row = 0; row < problem.m(); row += kSide) {
    for (int64_t col = 0; col < problem.n(); col += kSide) {
      if (!problem.wants(row, col, kSide, kSide)) continue;
      run_tile(row, col, std::min(kSide, problem.m() - row), std::min(kSide, problem.n() - col));
    }
  }
}

double canonical_magnitude(const Operands& operands, int64_t row, int64_t col) {
  const auto& [a, b] = operands;
  const Power a_unit(-a.lines[row].exponent), b_unit(-b.lines[col].exponent);
  double sum = 0;
  for (int64_t l = 0; l < a.values.cols; ++l)
    sum += magnitude(a.values(row, l), a_unit) * magnitude(b.values(col, l), b_unit);
  return sum;
}

}  // namespace tilewright::emulation
