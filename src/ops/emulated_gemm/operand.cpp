#include "ops/emulated_gemm/operand.h"

#include "core/cpu.h"
#include "core/dispatch.h"
#include "core/parallel.h"
#include "ops/emulated_gemm/cpu/stages.h"
#include "simd/standard_arithmetic.h"

namespace tilewright::emulation {
namespace {

// Lines are read twice. Those that run along memory go a few at a time, and are still in the cache
// the second time. The others go by the 2 KiB, which the prefetchers need.
constexpr int kLinesAlong = 8, kLinesAcross = 256;

// The stage sums squares of up to 2^30 in doubles, which are exact below 2^53.
constexpr int64_t kExactSumLength = int64_t{1} << 22;

// A value takes about as long to measure as this many flops.
constexpr double kFlopsPerMeasuredValue = 64;

int lines_per_task(Lines values) { return runs_along_k(values) ? kLinesAlong : kLinesAcross; }

void measure_lines(const LineStages& stages, Lines values, Line* lines) {
  double largest[kLinesAcross], finest[kLinesAcross];
  stages.extremes(values, largest, finest);

  double first[kLinesAcross] = {}, second[kLinesAcross] = {};
  for (int i = 0; i < values.rows; ++i) {
    const Line& line = lines[i] = line_with(largest[i], finest[i]);
    if (line.is_zero()) continue;
    const Power power(kMeasureBits - line.exponent);
    first[i] = power.first;
    second[i] = power.second;
  }

  for (int64_t start = 0; start < values.cols; start += kExactSumLength) {
    double sums[kLinesAcross], squares[kLinesAcross];
    const int64_t length = std::min(kExactSumLength, values.cols - start);
    stages.moments(values.block(0, start, values.rows, length), {first, second}, sums, squares);
    for (int i = 0; i < values.rows; ++i) {
      if (lines[i].is_zero()) continue;
      lines[i].sum += static_cast<int64_t>(sums[i]);
      lines[i].squares += static_cast<int64_t>(squares[i]);
    }
  }
}

}  // namespace

Operands measure(const Problem& problem, const Context& context) {
  const auto& stages = table_for_width<LineStages>(isa_for(context));
  Operands operands{{problem.a, std::vector<Line>(problem.m()), {}},
                    {problem.b, std::vector<Line>(problem.n()), {}}};
  TaskQueue of_a(ceil_div(problem.m(), lines_per_task(problem.a)));
  TaskQueue of_b(ceil_div(problem.n(), lines_per_task(problem.b)));
  const auto run = [&](TaskQueue& tasks, Operand& operand) {
    const Lines values = operand.values;
    const int64_t step = lines_per_task(values);
    tasks.drain([&](int64_t task) {
      const int64_t first = task * step, count = std::min(step, values.rows - first);
      measure_lines(stages, values.block(first, 0, count, values.cols), &operand.lines[first]);
    });
  };
  const double values =
      static_cast<double>(problem.m() + problem.n()) * static_cast<double>(problem.k());
  parallel(threads_for(context, kFlopsPerMeasuredValue * values), [&](Team /*team*/) {
    const simd::StandardArithmetic arithmetic;
    run(of_b, operands.b);  // usually the larger tasks
    run(of_a, operands.a);
  });
  for (Operand* operand : {&operands.a, &operands.b})
    operand->widest = std::ranges::max(operand->lines, {}, &Line::largest);
  return operands;
}

}  // namespace tilewright::emulation
