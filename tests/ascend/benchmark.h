// The benchmarks of `make ascend-check`. Each is a test that checks a result, races its runners and
// states its marks. Anywhere but on a card they run with tiny shapes, and report no figure.
#pragma once

#include <gtest/gtest.h>

#include "ascend/device.h"
#include "gpu_check/report.h"

namespace tilewright::test {

class NpuBenchmark : public testing::Test {
 protected:
  struct Runner {
    std::string name;
    std::function<void()> run;  // queues one call on npu_context()'s stream
    double operations = 0;      // of one call, for the report's rates; 0 leaves a rate out
    double bytes = 0;
  };

  void SetUp() override;
  void TearDown() override;

  // Each runner's best time for one call in seconds, which also goes into the report. In a round,
  // each queues `calls` calls back to back. Check results first: once the test has failed, nothing
  // is timed and the times are NaN, as they are off a card.
  static std::vector<double> race(const std::string& workload, const std::vector<Runner>& runners,
                                  int calls);
};

}  // namespace tilewright::test
