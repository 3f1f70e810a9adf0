// One call of the norm, with tensors that it owns, and the suites that every back end runs.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>

#include "ops/rmsnorm/problem.h"
#include "support/buffer.h"

namespace tilewright::test {

// A level of the CPU, a GPU or an NPU. Both functions take tensors on the host.
struct NormBackend {
  std::string name;
  std::optional<Isa> level;
  std::function<decltype(rmsnorm)> forward = rmsnorm;
  std::function<decltype(rmsnorm_backward)> backward = rmsnorm_backward;
  std::vector<DType> types{kFloatTypes.begin(), kFloatTypes.end()};  // of x, widest first
  bool gates = true;

  bool takes(DType dtype) const { return std::ranges::count(types, dtype) > 0; }
  Context context(int threads = 2) const { return {.threads = threads, .max_isa = level}; }
  friend std::ostream& operator<<(std::ostream& out, const NormBackend& backend) {
    return out << backend.name;
  }
};

struct NormCase {
  // Each tensor has a gap of its own between rows. Those given no type are absent.
  static NormCase draw(const Dims& shape, DType dtype, bool residual, std::optional<DType> weight,
                       std::optional<DType> gate = {});

  // The same values in rows that start on multiples of 16 bytes, if the width is one of 8.
  NormCase aligned() const;

  struct Results {
    Buffer y, residual_out;
    bool operator==(const Results&) const = default;
  };

  RmsNormInputs inputs() const;
  norm::Problem problem() const;
  Results run(const NormBackend& backend, int threads = 2) const;
  // Compares with the reference, or with `y` and `residual_out`, which may be unrounded.
  void expect_right(const Results& got) const;
  void expect(const Results& got, std::span<const double> y, std::span<const double> residual_out,
              double limit) const;

  Buffer x;
  std::optional<Buffer> residual, weight, gate;
  RmsNormOptions options;
  int gap_unit = 1;  // the gaps between the outputs' rows are multiples of it
};

struct NormBackwardCase {
  using Results = std::array<std::optional<Buffer>, 3>;  // dx, dweight and dgate

  explicit NormBackwardCase(NormCase call);
  // Those whose inputs exist, and whose bits are set in `wanted`.
  Results run(const NormBackend& backend, int threads, int wanted = 0b111) const;

  NormCase forward;
  Buffer dy;
  std::optional<Buffer> dsum;
};

// Its cases are in forward_test.cpp and backward_test.cpp, and each back end instantiates it.
class RmsNorm : public testing::TestWithParam<NormBackend> {
 protected:
  void SetUp() override;

  static NormCase::Results check(const NormCase& call);
  static void check_backward(const NormCase& forward);
};

}  // namespace tilewright::test
