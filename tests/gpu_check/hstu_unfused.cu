#include "gpu/kernel.cuh"
#include "gpu_check/hstu_unfused.h"

namespace tilewright::test {
namespace {

using namespace gpu;

enum class Step { scale, silu, mask };

constexpr int kThreads = 256;
constexpr int kChunk = kVector<BFloat16>;

// A block for each row.
template <Step Kind>
__global__ void apply(BFloat16* scores, int n, float factor) {
  const int position = block_index() % n;
  BFloat16* row = scores + int64_t{block_index()} * n;
  for (int first = thread_index() * kChunk; first < n; first += block_threads() * kChunk) {
    auto x = widen(load<kChunk>(row + first));
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
      if (Kind == Step::scale) x[i] *= factor;
      if (Kind == Step::silu) x[i] *= sigmoid(x[i]);
      if (Kind == Step::mask && first + i > position) x[i] = 0;
    }
    store(row + first, narrow<BFloat16>(x));
  }
}

}  // namespace

void weigh_scores(const Tensor& scores, float alpha, Stream stream) {
  auto* data = static_cast<BFloat16*>(scores.data);
  const auto n = static_cast<int>(scores.shape[1]);
  const Grid grid{scores.shape[0] * n, lesser(round_up(n / kChunk, kWarp), kThreads)};
  launch(apply<Step::scale>, grid, stream, data, n, alpha);
  launch(apply<Step::silu>, grid, stream, data, n, 0);
  launch(apply<Step::scale>, grid, stream, data, n, 1.0F / static_cast<float>(n));
  launch(apply<Step::mask>, grid, stream, data, n, 0);
}

}  // namespace tilewright::test
