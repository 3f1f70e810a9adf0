// A kernel that check_spills.sh must refuse: 64 sums are live at once, in 32 registers.
#include "gpu/kernel.cuh"

namespace tilewright::test {

__global__ void __launch_bounds__(1024, 2) spill(float* values, int rounds) {
  auto sums = gpu::load<64>(values + 64 * gpu::thread_index());
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < 64; ++i) sums[i] = sums[i] * sums[(i + 1) % 64] + 1;
  }
  gpu::store(values + 64 * gpu::thread_index(), sums);
}

}  // namespace tilewright::test
