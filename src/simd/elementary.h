// Elementary functions on vectors. The polynomials are minimax fits, with the errors stated.
#pragma once

#include "simd/denormals.h"
#include "simd/vec.h"

namespace tilewright::simd {
inline namespace TILEWRIGHT_LEVEL {

inline constexpr float kLog2E = 1.44269504F;

enum class Accuracy {
  full,  // a few units in f32's last place
  bf16,  // 2e-4, a tenth of the rounding that follows
};

// c0 + c1 x + c2 x^2 + ...
template <class... Higher>
TILEWRIGHT_INLINE Vec polynomial(Vec x, float c0, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(c0);
  } else {
    return polynomial(x, higher...) * x + c0;
  }
}

// 2^t, saturating at |t| = 127. The result for a NaN is unspecified.
template <Accuracy A = Accuracy::full>
TILEWRIGHT_INLINE Vec exp2(Vec t) {
  t = clamp_magnitude(t, 127.0F);
  const Vec f = fraction(t);
  const Vec power = A == Accuracy::full
                        ? polynomial(f, 1.0F, 0.693151312F, 0.24016445F, 0.0557999138F,
                                     0.00901702942F, 0.0018671305F)                        // 8e-8
                        : polynomial(f, 1.0F, 0.695116793F, 0.227644962F, 0.0770670687F);  // 9e-5
  return scale_by_whole_part(power, t);
}

// The logistic function of gain * x. Its error is relative, so the negative tail is as good as the
// middle. It is exactly 1 above 17 and, under FlushToZero, exactly 0 below -88.
template <Accuracy A = Accuracy::full>
TILEWRIGHT_INLINE Vec sigmoid(Vec x, float gain = 1.0F) {
  const Vec denominator = 1.0F + exp2<A>(x * (-kLog2E * gain));
  const Vec result = A == Accuracy::full ? reciprocal(denominator) : rough_reciprocal(denominator);
  if constexpr (!kCanFlush) return denominator > 0x1p126F ? Vec{} : result;
  return result;
}

TILEWRIGHT_INLINE Vec silu(Vec x) { return x * sigmoid(x); }

// (1 + tanh(u)) / 2 = sigmoid(2 u), with u = sqrt(2 / pi) (x + 0.044715 x^3).
TILEWRIGHT_INLINE Vec gelu_tanh(Vec x) {
  return x * sigmoid(x + 0.044715F * x * x * x, 1.59576912F);
}

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::simd
