#include "ascend/benchmark.h"

#include <cmath>

namespace tilewright::test {

void NpuBenchmark::SetUp() {
  report().begin(testing::UnitTest::GetInstance()->current_test_info()->name());
}

void NpuBenchmark::TearDown() { report().end(!HasFailure()); }

std::vector<double> NpuBenchmark::race(const std::string& workload,
                                       const std::vector<Runner>& runners, int calls) {
  const int rounds = is_card() ? 10 : 1, repeats = is_card() ? calls : 1;
  std::vector<double> best(runners.size(), NAN);
  if (HasFailure()) return best;
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < runners.size(); ++i) {
      const double seconds = device_seconds([&] {
        for (int call = 0; call < repeats; ++call) runners[i].run();
      });
      best[i] = std::fmin(best[i], seconds / repeats);
    }
  }
  for (size_t i = 0; i < runners.size(); ++i) {
    report().row(
        {workload, runners[i].name, best[i], best[0], runners[i].operations, runners[i].bytes});
  }
  return best;
}

}  // namespace tilewright::test
