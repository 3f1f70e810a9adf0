// The product with f16 weights for RVV, where widening takes seven instructions a vector. A stretch
// of a panel is widened once, into L1, and the f32 tiles then pass over it.
#pragma once

#include "matrix/layout.h"
#include "matrix/tables.h"
#include "simd/vec.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

template <const ProductsOf<DType::f32, DType::f32>& Floats>
class WidenedPanels {
 public:
  static constexpr ProductsOf<DType::f32, DType::f16> products() {
    return {{DType::f32, DType::f16, Floats.m_step, Floats.n_step, 2, kPanelCols, multiply,
             multiply_weights, nullptr, nullptr, nullptr, Floats.spin}};
  }

 private:
  static constexpr int kStretchWords = 64;  // at most 16 KiB once widened, half of the smallest L1

  static void multiply(Shape shape, PanelA a, PanelB b, BlockC c, bool accumulate) {
    const int words = ceil_div(shape.k, 2);
    simd::Vec floats[kStretchWords][2][kPanelVectors];
    for (int col = 0; col < shape.n; col += kPanelCols) {
      for (int first = 0; first < words; first += kStretchWords) {
        const int count = lesser(words - first, kStretchWords);
        for (int word = 0; word < count; ++word) {
#pragma GCC unroll 4
          for (int v = 0; v < kPanelVectors; ++v) {
            const std::byte* from = address(b, first + word, col) + v * simd::kBytes;
            if (v * simd::kBytes % kCacheLine == 0)
              __builtin_prefetch(from + kStretchWords * kPanelRowBytes, 0, 2);
            const auto pairs = simd::load<simd::Words>(from);
            floats[word][0][v] = simd::from_f16_in_words(pairs, 0);
            floats[word][1][v] = simd::from_f16_in_words(pairs, 1);
          }
        }
        Floats.multiply({shape.m, lesser(shape.n - col, kPanelCols), 2 * count},
                        {address(a, 0, 2 * first), a.stride},
                        {reinterpret_cast<std::byte*>(floats), 0}, c.at(0, col),
                        accumulate || first > 0);
      }
    }
  }

  static void multiply_weights(Shape shape, PanelA a, PanelB b, BlockC c,
                               const std::byte* /*then*/) {
    multiply(shape, a, b, c, false);
  }
};

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
