// Operands for emulated products, and their check against the exact product.
#pragma once

#include <functional>

#include "ops/emulated_gemm/reference.h"
#include "support/levels.h"
#include "support/strides.h"

namespace tilewright::emulation {

using Options = EmulatedGemmOptions;
using test::Buffer;

// The suites run on each target: a level, or the GPU. These three come from on_cpu.cpp or
// on_gpu.cpp, whichever the program is linked with.
using Target = std::optional<Isa>;
std::vector<Target> targets();
Context context_for(Target target, int threads);
// emulated_gemm() on the host's tensors, wherever `context` says.
void multiply_on(const EmulatedGemmInputs& inputs, const EmulatedGemmOutputs& outputs,
                 const Options& options, const Context& context);

class OnTarget : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    if (GetParam() && GetParam() != isa_for(context())) {
      GTEST_SKIP() << "this CPU lacks " << name(*GetParam()) << ", or TILEWRIGHT_ISA is below it";
    }
  }

  static Context context(int threads = 2) { return context_for(GetParam(), threads); }
};

inline std::string target_label(const testing::TestParamInfo<Target>& info) {
  return info.param ? test::level_label({*info.param, info.index}) : "cuda";
}

#define TILEWRIGHT_TEST_ON_TARGETS(suite) \
  INSTANTIATE_TEST_SUITE_P(Level, suite, testing::ValuesIn(targets()), target_label)

inline constexpr Context kPlainest{.threads = 1, .max_isa = Isa::portable};

struct Result {
  Buffer c;
  EmulatedGemmInfo info;
};

// Value l of a line.
using Generator = std::function<double(int64_t line, int64_t l)>;

// Uniform in (-1, 1), with all 53 bits in use however small.
double fraction(std::mt19937& random);

struct Case {
  Case(Buffer left, Buffer right) : a(std::move(left)), b(std::move(right)) {}
  // Rows are an odd number of elements apart.
  Case(int64_t m, int64_t n, int64_t k, const Generator& of_a, const Generator& of_b);
  static Case of_fractions(int64_t m, int64_t n, int64_t k);
  // Fractions times e^(spread N(0, 1)).
  static Case log_normal(int64_t m, int64_t n, int64_t k, double spread);
  // Columns of A grow by up to 2^spread where rows of B shrink, which no scale per line undoes.
  // Only the first `rows` rows of A are like that.
  static Case scaled_inside(int m, int n, int k, int spread, int rows, int a_bits = 0,
                            int b_bits = 0);

  int64_t m() const { return a.shape()[0]; }
  int64_t n() const { return b.shape()[1]; }
  int64_t k() const { return a.shape()[1]; }

  // C starts as NaN.
  Result run(const Options& options, const Context& context) const;
  // The same, and expects the bits and the choice of the portable level on one thread.
  Result run_and_compare(const Options& options, const Context& context) const;

  ExactEntry exact(int64_t row, int64_t col) const;
  // Whether each entry is within bound |A| |B| + 2^-1074, or has overflowed where the exact one
  // does.
  testing::AssertionResult is_within(const Buffer& c, double bound) const;
  testing::AssertionResult is_correctly_rounded(const Buffer& c) const;
  // The promise of automatic precision, and the bound that was reported.
  testing::AssertionResult keeps_guarantee(const Result& result) const;

  Buffer a, b;
};

}  // namespace tilewright::emulation
