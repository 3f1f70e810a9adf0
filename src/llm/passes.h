// What a step does between its products: passes over rows of floats, which each device implements.
// Every pointer is the device's. An operand whose data is null is absent.
#pragma once

#include "llm/stages.h"
#include "matrix/blocks.h"

namespace tilewright::llm {

using Rows = matrix::BlockC;  // of floats, one for each token

// An RMSNorm.
struct Factors {
  const float* data = nullptr;
  float eps = 0;
};

// A rotary embedding: see Rope.
struct Turn {
  Rows angles = {};  // each row's `pairs` cosines, then its sines
  int pairs = 0;
  bool interleaved = false;
};

// All that lies between two branches of the residual stream:
//
//   y = (x + after(change)) scale;   normed = before(y)
//
// Without a change, y is x and is not written. Without `before`, neither is normed. The change is
// lost, and a result may take the place of an input.
struct Join {
  int cols;
  Rows x;
  Rows change = {};
  Factors after = {};
  float scale = 1;
  Rows y = {};
  Factors before = {};
  Rows normed = {};
};

// For each of `count` heads, y = turn(norm(x) SiLU(gates)). y may be x. Gates need a norm.
struct Heads {
  int count, dim;
  Rows x, y;
  Factors norm = {};
  Turn turn = {};
  Rows gates = {};
  int x_pitch = dim, y_pitch = dim;  // from one head to the next; with a norm, they are `dim`
};

// One pass takes up to this many Heads: q, k and v. None may write what another reads.
inline constexpr int kMaxRuns = 3;

// y = f(gates) x
struct Gating {
  int cols;
  Gate f;
  Rows gates, x, y;
};

// x *= factor, or the sigmoid of its row's logit.
struct Scaling {
  int cols;
  Rows x;
  float factor = 1;
  Rows logits = {};
};

// x = cap tanh(x / cap). What is not finite becomes NaN.
struct Capping {
  int cols;
  Rows x;
  float cap;
};

}  // namespace tilewright::llm
