// What differs between the schemes: how values are split into planes, which planes are multiplied
// into which sum, and how the sums are joined.
#pragma once

#include <array>

#include "matrix/kernel.h"
#include "ops/emulated_gemm/cpu/stages.h"
#include "ops/emulated_gemm/operand.h"

namespace tilewright::emulation {

// Up to kBlock rows of a slice's product.
struct Strip {
  matrix::Shape shape;
  Planes a, b;
  std::byte* sums;  // of the first block
  int64_t block_bytes;
  bool accumulate;
};

class Scheme {
 public:
  // The columns of a strip that go through a worker's int32 buffer at a time: 64 KiB.
  static constexpr int kProductCols = 4 * kBlock;

  Scheme(const Method& method, const Operands& operands, Isa isa);

  const matrix::Kernel& kernel() const { return kernel_; }

  // Splits the patch whose first value is number `start` of line `line`. `length` values of each
  // line exist, and `patch.data` is scratch memory.
  void split(int64_t line, int64_t start, int length, Patch patch, Planes to) const;

  // Adds the strip's products to its sums number `index`. The thread must be engaged on kernel().
  void multiply(int index, const Strip& strip, matrix::BlockC buffer) const;

  // The block at (row, col), whose sums are `stride` apart.
  void join(int64_t row, int64_t col, const std::byte* sums, int64_t stride, double* entries) const;

 private:
  struct Side {
    Side(const Method& method, const Operand& operand, int digit_bits, int offset);

    Lines values;
    std::vector<double> shifts, first, second, truncates;  // per line
    int words = 2;  // fewer would serve only counts of moduli that nobody is timing
    std::array<Modulus, kMaxModuli> moduli{};
    std::array<double, kMaxSplits> steps{};
  };

  Method method_;
  matrix::Kernel kernel_;
  const LineStages& lines_;
  const PlaneStages& planes_;
  const JoinStages& joins_;
  const Fp64Stages& fp64_;
  const ModularProduct* fused_;  // may be null
  Side a_, b_;
  std::array<Modulus, kMaxModuli> of_products_{};
};

}  // namespace tilewright::emulation
