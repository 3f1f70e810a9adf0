// RMSNorm with its weights as f32 factors: of a whole row as a Block, or of each head in one.
#pragma once

#include "llm/block.h"
#include "ops/rmsnorm/cpu/stages.h"

namespace tilewright::llm {

class Norm final : public Block {
 public:
  Norm(std::span<const float> factors, float eps, const Context& context = {});

  int width() const override { return width_; }
  int64_t scratch_cols() const override { return 0; }
  void forward(const Step& step, Arena arena, Rows x, Rows y) const override;

  // `count` adjacent heads, on the calling thread. With gates, y is multiplied by their SiLU.
  void apply(const float* x, int count, float* y, const float* gates = nullptr) const;

 private:
  int width_;
  float eps_;
  std::vector<float> factors_;
  const norm::ForwardStages& stages_;
};

using NormPtr = std::shared_ptr<const Norm>;

}  // namespace tilewright::llm
