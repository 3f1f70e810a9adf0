// Running a test on every level. The same tests are linked twice: with the shipped levels, of which
// those that this CPU lacks are skipped, and with modelled levels, which run anywhere.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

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

// The VNNI levels differ from those below them only in integer products.
inline constexpr std::array kFloatLevels{Isa::portable, Isa::avx2, Isa::avx512, Isa::avx512_bf16,
                                         Isa::amx};

#define TILEWRIGHT_TEST_ON(levels, suite) \
  INSTANTIATE_TEST_SUITE_P(Level, suite, testing::ValuesIn(levels), test::level_label)

}  // namespace tilewright::test
