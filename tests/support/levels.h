// Running a test on every level. The same tests are linked twice: with the shipped levels, of which
// those that this CPU lacks are skipped, and with modelled levels, which run anywhere.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "core/cpu.h"

namespace tilewright::test {

class OnLevel : public testing::TestWithParam<Isa> {
 protected:
  void SetUp() override {
    if (context().max_isa != isa_for(context())) {
      GTEST_SKIP() << "this CPU lacks " << name(GetParam()) << ", or TILEWRIGHT_ISA is below it";
    }
  }

  static Context context(int threads = 2) { return {.threads = threads, .max_isa = GetParam()}; }
};

inline std::string level_label(const testing::TestParamInfo<Isa>& info) {
  std::string label(name(info.param));
  std::ranges::replace(label, '-', '_');
  return label;
}

// Those of this architecture.
inline std::vector<Isa> built(std::vector<Isa> levels) {
  std::erase_if(levels, [](Isa isa) { return !is_built(isa); });
  return levels;
}

inline std::vector<Isa> with(std::vector<Isa> levels, const std::vector<Isa>& more) {
  std::ranges::copy(built(more), std::back_inserter(levels));
  return levels;
}

// The levels that have copies of their own: of the stages, of those that write bf16, and of those
// and the floating products. The others differ from one below them only in integer products.
inline const auto kWidths =
    built({Isa::portable, Isa::avx2, Isa::avx512, Isa::sve256, Isa::rvv128, Isa::rvv256});
inline const auto kBf16Levels = with(kWidths, {Isa::avx512_bf16, Isa::neon_i8mm});
inline const auto kFloatLevels = with(kBf16Levels, {Isa::amx});

#define TILEWRIGHT_TEST_ON(levels, suite) \
  INSTANTIATE_TEST_SUITE_P(Level, suite, testing::ValuesIn(levels), test::level_label)

}  // namespace tilewright::test
