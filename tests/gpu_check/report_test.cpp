#include "gpu_check/report.h"

#include <gtest/gtest.h>

#include <cmath>
#include <sstream>

namespace tilewright::test {
namespace {

TEST(Report, GivesRatesAndVerdicts) {
  std::ostringstream text;
  Report written(text);
  written.begin("Right");
  written.row({"small", "peer", 4e-6, 2e-6, 8e6, 1e6});
  written.row({"tiny", "ours", NAN, NAN, 8e6, 1e6});
  written.mark("reached", 0.9, 0.85);
  written.mark("short", 0.8, 0.85);
  written.end(true);
  written.begin("Wrong");
  written.mark("spoilt", 0.9, 0.85);
  written.end(false);
  written.summarize();
  for (const char* line : {"| small | peer | 4 | 2 | 2 | 250 |", "| tiny | ours |  |  |  |  |",
                           "| reached | 0.85 | 0.9 | met |", "| short | 0.85 | 0.8 | MISSED |",
                           "| spoilt | 0.85 |  | not timed |", "- **FAILED**"}) {
    EXPECT_NE(text.str().find(line), std::string::npos) << line << " is not in\n" << text.str();
  }
}

}  // namespace
}  // namespace tilewright::test
