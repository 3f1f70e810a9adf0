// The engine's vector passes over one row of floats. Compiled per vector width. Nothing needs
// alignment or padding, and a result may take the place of an input.
#pragma once

#include "core/dtype.h"

namespace tilewright::llm {

enum class Gate : std::uint8_t { silu, gelu_tanh, sigmoid };

struct Stages {
  // y = scale x
  void (*widen)(const std::byte* x, DType dtype, int size, float scale, float* y);
  // y = (a + b) scale
  void (*add)(const float* a, const float* b, int size, float scale, float* y);
  // y = f(gates) x
  void (*gate)(Gate f, const float* gates, const float* x, int size, float* y);
  // Turns each pair (x[i], x[half + i]) by the angle of cos_sin[i] and cos_sin[half + i].
  void (*rotate)(float* x, int half, const float* cos_sin);

  // x = cap tanh(x / cap). What is not finite becomes NaN.
  void (*soft_cap)(float* x, int size, float cap);
  bool (*all_finite)(const float* x, int size);
  // The first among equals.
  int (*index_of_largest)(const float* x, int size);
  // Returns the sum of exp((x - shift) gain), and stores its terms unless `terms` is null.
  double (*sum_of_exp)(const float* x, int size, float shift, float gain, float* terms);
};

}  // namespace tilewright::llm
