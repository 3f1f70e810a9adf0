#include "llm/norm.h"

#include "llm/cuda/entries.h"
#include "ops/rmsnorm/cpu/stages.h"

namespace tilewright::llm {
namespace {

constexpr size_t kMaxWidth = 1 << 16;  // so that a row's scratch fits any thread's stack

std::vector<float> padded(std::vector<float> factors, Device device) {
  const size_t most = is_gpu(device) ? kMaxJoinCols : kMaxWidth;
  Checker("model").that(!factors.empty() && factors.size() <= most,
                        "a norm's width must be in [1, ", most, "], got ", factors.size());
  factors.resize(norm::padded(static_cast<int>(factors.size())));
  return factors;
}

}  // namespace

Norm::Norm(std::vector<float> factors, float eps, Device device)
    : width_(static_cast<int>(factors.size())),
      eps_(eps),
      factors_(padded(std::move(factors), device), device) {}

void Norm::forward(const Step& step, RowArena /*arena*/, Rows x, Rows y) const {
  step.run(Join{.cols = width_, .x = x, .before = on(step.device), .normed = y});
}

}  // namespace tilewright::llm
