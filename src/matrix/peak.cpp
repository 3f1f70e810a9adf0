#include "matrix/peak.h"

#include <atomic>

#include "core/cpu.h"
#include "core/dispatch.h"
#include "core/parallel.h"
#include "matrix/dense_tables.h"
#include "matrix/kernel.h"

namespace tilewright::matrix {

double run_peak_loop(DType dtype, int64_t rounds, const Context& context) {
  const Isa isa = isa_for(context);
  std::atomic<double> flops = 0;
  parallel(max_threads(context), [&](Team /*team*/) {
    if (dtype == DType::f64) {
      flops += table_for_width<DenseKernels<double>>(isa).spin(rounds);
    } else {
      const Kernel kernel(dtype, isa);
      const Kernel::Engaged engaged(kernel);
      flops += kernel.spin(rounds);
    }
  });
  return flops;
}

double run_read_loop(std::span<const float> memory, int passes, const Context& context) {
  constexpr int64_t kGranule = 64;  // four of the widest vectors
  const auto stream = table_for_bf16<Transfers>(isa_for(context)).stream;
  std::atomic<int64_t> floats = 0;
  parallel(max_threads(context), [&](Team team) {
    const int64_t share = round_down(std::ssize(memory) / team.size, kGranule);
    for (int pass = 0; pass < passes; ++pass) stream(memory.data() + team.worker * share, share);
    floats += share * passes;
  });
  return 4.0 * static_cast<double>(floats);
}

}  // namespace tilewright::matrix
