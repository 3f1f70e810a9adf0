// A layer with its weights packed: all that a call needs, and nothing of the caller's.
#pragma once

#include <array>

#include "matrix/quantized_kernel.h"
#include "ops/moe/cpu/stages.h"
#include "ops/moe/problem.h"

namespace tilewright::moe {

// Gate and up are one matrix, in alternating runs of this many columns: a whole panel on every
// level. So one stream of weights gives both halves of the same hidden values.
inline constexpr int kRun = 64;

// The scales of one projection, for all experts. Null unless they are int8.
struct ScaleTable {
  float* data = nullptr;
  int64_t stride = 0;
  bool per_column = false;

  ColumnScales at(int expert, int col) const {
    if (data == nullptr) return {};
    return {data + expert * stride + (per_column ? col : 0), per_column};
  }
};

// One matrix per expert, each in panels that follow each other in the order of use.
struct PackedMatrices {
  std::byte* data = nullptr;
  int64_t panel_bytes = 0;
  int64_t expert_bytes = 0;
  int inputs = 0;
  const matrix::QuantizedKernel* int4 = nullptr;  // or else the layer's kernel multiplies them

  matrix::PanelB of(int expert) const { return {data + expert * expert_bytes, panel_bytes}; }
};

// The routed experts or the shared one.
struct Bank {
  int count = 0;
  int hidden = 0;
  int run_step = 0;  // half a run; a panel for INT4, whose panels have one source each
  PackedMatrices gate_up, down;
  ScaleTable gate_scales, up_scales, down_scales;

  int runs() const { return ceil_div(hidden, kRun); }
  // The last run may be narrower, so that its gate and up share one panel.
  int width(int run) const { return lesser(round_up(hidden - run * kRun, run_step), kRun); }
};

struct Layer {
  Layer(const Problem& problem, const Context& context);

  const Bank& routed() const { return banks[0]; }
  const Bank& shared() const { return banks[1]; }  // its count is 0 or 1

  // The routed experts' float weights, as they were given.
  void unpack(const MutableArray& gate, const MutableArray& up, const MutableArray& down,
              const Context& context) const;

  // The A operand of `weights`. int8 rows also get a scale each.
  matrix::PanelA take_a(Arena& arena, const PackedMatrices& weights, int64_t rows) const;
  int64_t row_bytes(const PackedMatrices& weights) const;
  void to_operand(const PackedMatrices& weights, matrix::BlockC from, int rows, matrix::PanelA to,
                  float* scales) const;

  MoeOptions options;
  int dim;
  matrix::Kernel kernel;  // the f32 one for INT4, which has the same panel width
  std::optional<matrix::QuantizedKernel> int4_gate_up, int4_down;
  matrix::Kernel router_kernel;
  const RoutingStages& routing_stages;
  const ExpertStages& expert_stages;
  std::array<Bank, 2> banks;
  matrix::PanelB router{};       // null without one
  float* bias = nullptr;         // zeros without one
  float* shared_gate = nullptr;  // null without one
  Workspace memory;

 private:
  void lay_out(Arena& arena, const Problem& problem);
};

}  // namespace tilewright::moe
