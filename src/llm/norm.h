// RMSNorm with its weights as f32 factors: of a whole row as a Block, or as part of a pass.
#pragma once

#include "llm/block.h"

namespace tilewright::llm {

class Norm final : public Block {
 public:
  Norm(std::vector<float> factors, float eps, Device device = {});

  int width() const override { return width_; }
  int64_t scratch_cols() const override { return 0; }
  void forward(const Step& step, RowArena arena, Rows x, Rows y) const override;

  Factors on(Device device) const { return {factors_.on(device), eps_}; }

 private:
  int width_;
  float eps_;
  Constants factors_;
};

using NormPtr = std::shared_ptr<const Norm>;

inline Factors factors_of(const NormPtr& norm, const Step& step) {
  return norm ? norm->on(step.device) : Factors{};
}

}  // namespace tilewright::llm
