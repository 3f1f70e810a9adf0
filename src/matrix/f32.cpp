// f32 block products. Compiled per vector width.
#include "core/dispatch.h"
#include "matrix/register_tiles.h"

namespace tilewright::matrix {
namespace {

struct MultiplyAdd {
  static constexpr DType kOperand = DType::f32;
  TILEWRIGHT_INLINE static simd::Vec multiply_add(simd::Vec sum, simd::Words a, simd::Words b) {
    return sum + simd::as<simd::Vec>(a) * simd::as<simd::Vec>(b);
  }
};

constexpr ProductsOf<DType::f32> kProducts{RegisterTiles<MultiplyAdd>::products()};

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kProducts)
