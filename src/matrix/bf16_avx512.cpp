// bf16 block products on vdpbf16ps.
#include "core/dispatch.h"
#include "matrix/register_tiles.h"
#include "simd/bf16_instructions.h"

namespace tilewright::matrix {
namespace {

struct DotPairs {
  static constexpr DType kA = DType::bf16, kB = DType::bf16;
  using Sum = simd::Vec;

  TILEWRIGHT_INLINE static simd::Vec multiply_add(simd::Vec sum, simd::Words a, simd::Words b) {
    return simd::dot_bf16_pairs(sum, a, b);
  }
};

constexpr auto kProducts = RegisterTiles<DotPairs>::products();

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kProducts)
