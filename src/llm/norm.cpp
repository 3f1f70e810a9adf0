#include "llm/norm.h"

#include "core/cpu.h"
#include "core/dispatch.h"

namespace tilewright::llm {
namespace {

constexpr int kMaxWidth = 1 << 16;  // so that a row's scratch fits any thread's stack

}  // namespace

Norm::Norm(std::span<const float> factors, float eps, const Context& context)
    : width_(static_cast<int>(factors.size())),
      eps_(eps),
      factors_(factors.begin(), factors.end()),
      stages_(table_for_bf16<norm::ForwardStages>(isa_for(context))) {
  Checker("model").that(!factors.empty() && factors.size() <= kMaxWidth,
                        "a norm's width must be in [1, ", kMaxWidth, "], got ", factors.size());
  factors_.resize(norm::padded(width_));
}

void Norm::forward(const Step& step, Arena /*arena*/, Rows x, Rows y) const {
  step.for_each_row(width_, [&](int row) { apply(x.row(row), 1, y.row(row)); });
}

void Norm::apply(const float* x, int count, float* y, const float* gates) const {
  const auto rows = [&](const float* first) {
    return norm::Rows{reinterpret_cast<const std::byte*>(first), 4 * width_};
  };
  auto* scratch = static_cast<float*>(
      __builtin_alloca_with_align(4 * norm::forward_scratch_floats(width_), 8 * kCacheLine));
  stages_.normalize({width_, eps_, factors_.data()},
                    {.count = count,
                     .x = rows(x),
                     .y = {reinterpret_cast<std::byte*>(y), 4 * width_},
                     .gate = rows(gates)},
                    scratch);
}

}  // namespace tilewright::llm
