// The suites of rule_test.cpp and conv_test.cpp run on every back end: cpu_test.cpp gives them the
// CPU's levels, and cuda_test.cpp a GPU.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "core/cpu.h"
#include "support/vectors.h"
#include "tilewright/causal_conv1d.h"
#include "tilewright/gated_delta_rule.h"

namespace tilewright::test {

// Both operators on the host's tensors.
struct BackEnd {
  std::function<void(const DeltaRuleInputs&, const DeltaRuleOutputs&, const DeltaRuleOptions&)>
      rule;
  std::function<void(const CausalConvInputs&, const CausalConvOutputs&, const CausalConvOptions&)>
      conv;
};

inline BackEnd on_cpu(const Context& context) {
  return {[=](const auto&... arguments) { gated_delta_rule(arguments..., context); },
          [=](const auto&... arguments) { causal_conv1d(arguments..., context); }};
}

struct Place {
  std::optional<Isa> level;  // none on a GPU
  BackEnd (*with_threads)(std::optional<Isa> level, int threads);
};

inline std::ostream& operator<<(std::ostream& stream, const Place& place) {
  return stream << (place.level ? name(*place.level) : "cuda");
}

class OnBackEnd : public testing::TestWithParam<Place> {
 public:
  void SetUp() override {
    if (const auto level = GetParam().level; level && isa_for({.max_isa = level}) != level)
      GTEST_SKIP() << "this CPU lacks " << name(*level) << ", or TILEWRIGHT_ISA is below it";
  }

  static bool is_gpu() { return !GetParam().level; }
  static BackEnd back_end(int threads = 2) {
    return GetParam().with_threads(GetParam().level, threads);
  }
};

// Within the file's atol and rtol.
inline testing::AssertionResult elements_are_close(const Buffer& got, const Buffer& expected,
                                                   const VectorFile& file) {
  const double atol = file.numbers.at("atol"), rtol = file.numbers.at("rtol");
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (std::fabs(got[i] - expected[i]) <= atol + rtol * std::fabs(expected[i])) continue;
    return testing::AssertionFailure()
           << file.name << ": element " << i << " is " << got[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

class DeltaRule : public OnBackEnd {};
class CausalConv : public OnBackEnd {};

}  // namespace tilewright::test
