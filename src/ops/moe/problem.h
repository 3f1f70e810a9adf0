// A layer's weights and options after validation, still in the caller's memory.
#pragma once

#include <optional>

#include "core/check.h"
#include "tilewright/moe.h"

namespace tilewright::moe {

inline constexpr Checker check("MoE");

// Sums of this many products of int8 values still fit an int32.
inline constexpr int64_t kMaxWidth = 1 << 17;
inline constexpr int64_t kMaxExperts = 1 << 20;
inline constexpr int64_t kMaxPairs = 1 << 30;  // of a token and an expert, in one call

struct Projection {
  Array weights;                // [experts, out, in]
  std::optional<Array> scales;  // [experts, 1 or out]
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

  int dim() const { return static_cast<int>(routed.gate.weights.shape[2]); }
  DType dtype() const { return routed.gate.weights.dtype; }
};

// Throws Error.
Problem validate(const MoeWeights& w, const MoeOptions& options);

}  // namespace tilewright::moe
