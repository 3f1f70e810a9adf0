// One call of the norm, with tensors that it owns.
#pragma once

#include <optional>

#include "ops/rmsnorm/problem.h"
#include "support/buffer.h"

namespace tilewright::test {

// The VNNI and tile levels run the stages of the levels below them.
inline constexpr std::array kNormLevels{Isa::portable, Isa::avx2, Isa::avx512, Isa::avx512_bf16};

struct NormCase {
  // Each tensor has a gap of its own between rows. Those given no type are absent.
  static NormCase draw(const Dims& shape, DType dtype, bool residual, std::optional<DType> weight,
                       std::optional<DType> gate = {});

  struct Results {
    Buffer y, residual_out;
    bool operator==(const Results&) const = default;
  };

  RmsNormInputs inputs() const;
  norm::Problem problem() const;
  Results run(const Context& context) const;
  // Compares with the reference, or with `y` and `residual_out`, which may be unrounded.
  void expect_right(const Results& got) const;
  void expect(const Results& got, std::span<const double> y, std::span<const double> residual_out,
              double limit) const;

  Buffer x;
  std::optional<Buffer> residual, weight, gate;
  RmsNormOptions options;
};

}  // namespace tilewright::test
