// A layer's weights and options after validation, still in the caller's memory.
#pragma once

#include <optional>

#include "core/check.h"
#include "matrix/quantized_kernel.h"
#include "tilewright/moe.h"

namespace tilewright::moe {

inline constexpr Checker check("MoE");

// Sums of this many products of int8 values still fit an int32.
inline constexpr int64_t kMaxWidth = 1 << 17;
inline constexpr int64_t kMaxExperts = 1 << 20;
inline constexpr int64_t kMaxPairs = 1 << 30;  // of a token and an expert, in one call

struct Projection {
  Array weights;                    // [experts, out, in], or ceil(in / 8) for INT4
  std::optional<Array> scales;      // [experts, 1 or out], or [experts, out, groups] for INT4
  std::optional<Array> zeros = {};  // like the scales of INT4

  matrix::QuantizedMatrix int4(int expert) const {
    return {weights.matrix(expert), scales->matrix(expert),
            zeros ? std::optional(zeros->matrix(expert)) : std::nullopt};
  }
};

// The routed experts, or the shared one as a set of one.
struct ExpertSet {
  Projection gate, up, down;

  int count() const { return static_cast<int>(gate.weights.shape[0]); }
  int hidden() const { return static_cast<int>(gate.weights.shape[1]); }
};

struct Problem {
  ExpertSet routed;
  std::optional<ExpertSet> shared;
  std::optional<Array> router, bias, shared_gate;
  MoeOptions options;

  int dim() const { return static_cast<int>(routed.down.weights.shape[1]); }
  DType dtype() const { return routed.gate.weights.dtype; }
  bool is_int4() const { return dtype() == DType::i32; }
};

inline int group_size(const MoeOptions& options, int64_t inputs) {
  return static_cast<int>(options.group_size == 0 ? inputs : lesser(options.group_size, inputs));
}

// Throws Error.
Problem validate(const MoeWeights& w, const MoeOptions& options);

}  // namespace tilewright::moe
