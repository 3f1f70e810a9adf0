// What is known of each line of an operand, and how a method turns the line into integers.
//
// All of it comes from maxima and exact sums, so it depends on neither the level nor the order of
// k.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "ops/emulated_gemm/problem.h"

namespace tilewright::emulation {

// 2^e, for e in [-1022, 1023].
inline double two_to(int e) { return std::bit_cast<double>(int64_t{e + 1023} << 52); }

// 2^e as two factors, since bringing a subnormal line to 2^120 takes more than a double holds.
struct Power {
  explicit Power(int e)
      : first(two_to(std::clamp(e, -1022, 1023))), second(two_to(e - std::clamp(e, -1022, 1023))) {}
  double first, second;
};

// A line is measured by the integers v = ceil(|x| 2^(kMeasureBits - exponent)).
inline constexpr int kMeasureBits = 15;

// One with a NaN or an infinity counts as a zero line: FP64 computes its entries of C.
struct Line {
  double largest = 0;
  int64_t sum = 0, squares = 0;  // of v and v^2
  std::int16_t exponent = 0;     // the least with largest < 2^exponent
  std::int16_t lowest_bit = 0;   // every value is a multiple of 2^lowest_bit
  bool finite = true;

  bool is_zero() const { return sum == 0; }
};

struct Operand {
  Lines values;
  std::vector<Line> lines;
  Line widest;  // the one that holds the largest value
};

struct Operands {
  Operand a, b;
};

Operands measure(const Problem& problem, const Context& context);

// The integers, or for `classic` the values that are cut into digits, are x 2^shift.
struct Scale {
  int shift = 0;
  bool truncates = false;  // rather than rounds
};

Scale scale_of(const Method& method, const Operand& operand, const Line& line);

}  // namespace tilewright::emulation
