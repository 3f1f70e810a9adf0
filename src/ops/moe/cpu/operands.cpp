// The rows that meet a layer's weights, in the form that their kernel wants.
#include "ops/moe/layer.h"

namespace tilewright::moe {

matrix::PanelA Layer::take_a(Arena& arena, const PackedMatrices& weights, int64_t rows) const {
  if (weights.int4 != nullptr) return weights.int4->take_a(arena, rows);
  return kernel.take_a(arena, rows, round_up(weights.inputs, kernel.k_step()));
}

int64_t Layer::row_bytes(const PackedMatrices& weights) const {
  if (weights.int4 != nullptr) return weights.int4->row_bytes();
  return int64_t{round_up(weights.inputs, kernel.k_step())} * size_of(kernel.operand());
}

void Layer::to_operand(const PackedMatrices& weights, matrix::BlockC from, int rows,
                       matrix::PanelA to, float* scales) const {
  if (weights.int4 != nullptr) return weights.int4->copy_a(from, rows, to);
  expert_stages.to_operand(kernel.operand(), from, rows, weights.inputs,
                           round_up(weights.inputs, kernel.k_step()), to, scales);
}

}  // namespace tilewright::moe
